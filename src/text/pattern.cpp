#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "base/error.h"
#include "base/utf8.h"

namespace quern {
namespace {

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* object, void (*release)(T*)) {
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
    fail(Code::unsupported, "the pre-tokenizer pattern '{}' uses '{}', which is not supported", source, part);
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
    if (!in_class && (two == "{," || (in_count && two == "}+"))) refuse(two);
    if (two[0] == '[' || two[0] == ']') in_class = two[0] == '[';
    if (two[0] == '{' || two[0] == '}') in_count = two[0] == '{';
    result += two[0];
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string source) : source_(std::move(source)) {
  const std::string translated = to_pcre2(source_);
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_ = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                         PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &status, &offset,
                         nullptr),
           pcre2_code_free};
  if (!code_) {
    fail(Code::unsupported, "the pre-tokenizer pattern '{}' cannot be compiled: {}", source_,
         describe(status));
  }
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where it is unavailable, the interpreter runs
}

void Pattern::split(std::string_view text, const std::function<void(std::string_view)>& visit) const {
  const auto match = owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // Room to go over the text many times, but not for exponential backtracking.
  pcre2_set_match_limit(context.get(),
                        std::min<uint64_t>(10'000'000 + uint64_t{64} * text.size(), UINT32_MAX));
  const auto search = [&](size_t from, uint32_t options) {
    // PCRE2 would otherwise validate all the remaining text for each match.
    return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, match.get(), context.get());
  };

  size_t done = 0;
  const auto cut_at = [&](size_t end) {
    if (end > done) visit(text.substr(done, end - done));
    done = end;
  };
  for (size_t from = 0; from < text.size();) {
    int status = search(from, 0);
    // Compiled code backtracks in 32 KiB of stack; the interpreter uses the heap.
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(from, PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) {
      fail(Code::unsupported, "the pre-tokenizer pattern '{}' cannot split this text: {}", source_,
           describe(status));
    }
    const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match.get());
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
