#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "base/error.h"
#include "base/printable.h"
#include "base/utf8.h"

namespace quern {
namespace {

constexpr uint64_t free_steps = 256;  // at each position
constexpr uint64_t steps_per_byte = 64;
constexpr uint64_t least_heap_kib = 64 << 10;  // and one more for each byte

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Owned<T> owned(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

std::string describe(int status) {
  std::array<char, 256> message{};
  pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

std::string to_pcre2(std::string_view source) {
  std::string result;
  const auto refuse = [&](std::string_view part) {
    fail(Code::unsupported, "the pre-tokenizer pattern '{}' uses '{}', which is not supported",
         printable(source), printable(part));
  };
  bool in_class = false;
  bool in_count = false;
  for (size_t at = 0; at < source.size(); ++at) {
    const std::string_view two = source.substr(at, 2);
    if (two.size() == 2 && two[0] == '\\') {
      if (std::string_view("wWbBhHvVQEK").find(two[1]) != std::string_view::npos) refuse(two);
      // PCRE2's own \s also takes U+180E, which Unicode no longer counts as a space.
      result += two == "\\s" ? "\\p{White_Space}" : two == "\\S" ? "\\P{White_Space}" : two;
      ++at;
      if ((two[1] == 'p' || two[1] == 'P' || two[1] == 'x') && source.substr(at + 1).starts_with('{')) {
        const size_t close = std::min(source.find('}', at), source.size() - 1);
        result += source.substr(at + 1, close - at);
        at = close;
      }
      continue;
    }
    if (in_class && (two[0] == '[' || two == "&&")) refuse(two);  // nested and intersected classes
    if (!in_class && (two == "{," || two == "(*" || (in_count && two == "}+"))) refuse(two);
    if (two[0] == '[' || two[0] == ']') in_class = two[0] == '[';
    if (two[0] == '{' || two[0] == '}') in_count = two[0] == '{';
    result += two[0];
  }
  return result;
}

// PCRE2 limits the steps at each starting position, and does not say how many it took. So a position that
// needs more than a few is tried alone, with ever higher limits, and those are paid for.
class Search {
 public:
  Search(const pcre2_code* code, std::string_view text, Pattern::Budget& budget)
      : code_(code), text_(text), budget_(budget) {
    pcre2_set_heap_limit(context_.get(), std::min<uint64_t>(least_heap_kib + text.size(), UINT32_MAX));
  }

  // PCRE2's status for the first match that starts at `from` or later.
  int next(size_t from) {
    int status = run(from, PCRE2_UNSET, free_steps);
    if (status != PCRE2_ERROR_MATCHLIMIT) return status;
    for (; from < text_.size(); from += first_character(text_.substr(from)).size) {
      if (status = try_position(from); status != PCRE2_ERROR_NOMATCH) break;
    }
    return status;
  }

  const PCRE2_SIZE* range() const { return pcre2_get_ovector_pointer(match_.get()); }

 private:
  int try_position(size_t at) {
    for (uint64_t steps = free_steps;;) {
      const int status = run(at, at, steps);
      steps *= 2;
      if (status != PCRE2_ERROR_MATCHLIMIT || steps > std::min<uint64_t>(budget_.steps, UINT32_MAX))
        return status;
      budget_.steps -= steps;
    }
  }

  int run(size_t first_start, size_t last_start, uint32_t steps) {
    pcre2_set_offset_limit(context_.get(), last_start);
    pcre2_set_match_limit(context_.get(), steps);
    const auto match = [&](uint32_t options) {
      // PCRE2 would otherwise validate all the remaining text for each match.
      return pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), first_start,
                         options | PCRE2_NO_UTF_CHECK, match_.get(), context_.get());
    };
    // Compiled code backtracks in 32 KiB of stack; the interpreter uses the heap.
    const int status = match(0);
    return status == PCRE2_ERROR_JIT_STACKLIMIT ? match(PCRE2_NO_JIT) : status;
  }

  const pcre2_code* code_;
  std::string_view text_;
  Pattern::Budget& budget_;
  Owned<pcre2_match_data> match_ = owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context_ = owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
};

}  // namespace

Pattern::Pattern(std::string source) : source_(std::move(source)) {
  const std::string translated = to_pcre2(source_);
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_ = {pcre2_compile(
               reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
               PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_USE_OFFSET_LIMIT,
               &status, &offset, nullptr),
           pcre2_code_free};
  if (!code_) {
    fail(Code::unsupported, "the pre-tokenizer pattern '{}' cannot be compiled: {}", printable(source_),
         describe(status));
  }
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where it is unavailable, the interpreter runs
}

void Pattern::split(std::string_view text, Budget& budget,
                    const std::function<void(std::string_view)>& visit) const {
  budget.steps += steps_per_byte * text.size();
  Search search(code_.get(), text, budget);
  size_t done = 0;
  const auto cut_at = [&](size_t end) {
    if (end > done) visit(text.substr(done, end - done));
    done = end;
  };
  for (size_t from = 0; from < text.size();) {
    const int status = search.next(from);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) {
      fail(Code::unsupported, "the pre-tokenizer pattern '{}' cannot split this text: {}", printable(source_),
           describe(status));
    }
    const PCRE2_SIZE* range = search.range();
    cut_at(range[0]);
    cut_at(range[1]);
    from = done;
    if (range[0] == range[1] && from < text.size()) from += first_character(text.substr(from)).size;
  }
  cut_at(text.size());
}

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

}  // namespace quern
