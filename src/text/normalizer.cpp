#include "text/normalizer.h"

#include <algorithm>
#include <array>

#include "base/utf8.h"
#include "text/unicode.h"

namespace quern {
namespace {

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

constexpr auto canonical = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

std::vector<utf8proc_int32_t> decomposed(std::string_view text) {
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    std::array<utf8proc_int32_t, 4> parts{};  // Unicode's longest canonical decomposition
    const auto count = utf8proc_decompose_char(next.code, parts.data(), parts.size(), canonical, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(next.size);
  }
  // utf8proc would sort the marks itself, but in quadratic time.
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto end = std::find_if(marks, codes.end(), [](auto code) { return combining_class(code) == 0; });
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end == codes.end() ? end : end + 1;
  }
  return codes;
}

std::string to_nfc(std::string_view text) {
  std::vector<utf8proc_int32_t> codes = decomposed(text);
  const auto count = static_cast<utf8proc_ssize_t>(codes.size());
  codes.push_back(0);  // room for the terminator, as the UTF-8 is written in place
  const auto size = utf8proc_reencode(codes.data(), count, canonical);
  return {reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(size)};
}

std::string without_accents(std::string_view text) {
  std::string result;
  for (const char32_t code : decomposed(text)) {
    if (category_of(code) != UTF8PROC_CATEGORY_MN) result += utf8_of(code);
  }
  return result;
}

std::string cleaned(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return " ";
  const auto category = category_of(code);
  if (category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
      category == UTF8PROC_CATEGORY_CO || code == 0xFFFD) {
    return {};
  }
  return is_space(code) ? " " : utf8_of(code);
}

// The blocks are those of the `tokenizers` package, which starts extension E at U+2B920, not U+2B820.
std::string padded_if_ideograph(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  const bool ideograph = within(0x3400, 0x4DBF) || within(0x4E00, 0x9FFF) || within(0xF900, 0xFAFF) ||
                         within(0x20000, 0x2A6DF) || within(0x2A700, 0x2B81F) || within(0x2B920, 0x2CEAF) ||
                         within(0x2F800, 0x2FA1F);
  return ideograph ? ' ' + utf8_of(code) + ' ' : utf8_of(code);
}

std::string lowered(char32_t code) {
  if (code == 0x130) return "i\xCC\x87";  // the one capital whose small form is two characters
  return utf8_of(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

FlaggedText map_characters(FlaggedView input, std::string (*map)(char32_t)) {
  FlaggedText result;
  for (size_t at = 0; at < input.text.size();) {
    const Utf8Character next = first_character(input.text.substr(at));
    result.append(map(next.code), input.slice(at, at + next.size).has_literal());
    at += next.size;
  }
  return result;
}

// Nothing composes with what precedes an ASCII character, so the text is normalised in runs that start at
// one.
FlaggedText map_runs(FlaggedView input, std::string (*map)(std::string_view)) {
  FlaggedText result;
  for (size_t begin = 0, end = 0; begin < input.text.size(); begin = end) {
    ++end;
    while (end < input.text.size() && static_cast<uint8_t>(input.text[end]) >= 0x80) ++end;
    const FlaggedView run = input.slice(begin, end);
    const std::string mapped = run.text.size() == 1 ? std::string(run.text) : map(run.text);
    if (mapped != run.text) {
      result.append(mapped, run.has_literal());
    } else {
      result.append(run);
    }
  }
  return result;
}

FlaggedText replace(FlaggedView input, std::string_view target, std::string_view content) {
  FlaggedText result;
  size_t done = 0;
  for (size_t at = input.text.find(target); at != std::string_view::npos;
       at = input.text.find(target, done)) {
    result.append(input.slice(done, at));
    done = at + target.size();
    result.append(content, input.slice(at, done).has_literal());
  }
  result.append(input.slice(done, input.text.size()));
  return result;
}

FlaggedText prepend(FlaggedView input, std::string_view content) {
  FlaggedText result;
  if (!input.text.empty()) result.append(content, false);
  result.append(input);
  return result;
}

}  // namespace

FlaggedText to_valid_text(const MarkedText& marked) {
  std::string flags(marked.text.size(), '\0');
  size_t previous_end = 0;
  for (const auto [begin, end] : marked.literal) {
    if (begin < previous_end || end < begin || end > flags.size()) {
      fail(Code::invalid_argument,
           "the literal range {} to {} is out of order, or outside the text's {} bytes", begin, end,
           flags.size());
    }
    std::fill_n(flags.data() + begin, end - begin, '\1');
    previous_end = end;
  }

  const FlaggedView input{marked.text, flags};
  FlaggedText result;
  for (size_t done = 0; done < input.text.size();) {
    const size_t bad = done + valid_utf8_prefix(input.text.substr(done));
    result.append(input.slice(done, bad));
    if (bad == input.text.size()) break;
    done = bad + first_character(input.text.substr(bad)).size;
    result.append(replacement_character, input.slice(bad, done).has_literal());
  }
  return result;
}

FlaggedText normalize(std::span<const NormalizerStep> steps, FlaggedView input) {
  FlaggedText result;
  result.append(input);
  for (const NormalizerStep& step : steps) {
    switch (step.kind) {
      case NormalizerStep::Kind::nfc: result = map_runs(result.view(), to_nfc); break;
      case NormalizerStep::Kind::prepend: result = prepend(result.view(), step.content); break;
      case NormalizerStep::Kind::replace: result = replace(result.view(), step.target, step.content); break;
      case NormalizerStep::Kind::clean: result = map_characters(result.view(), cleaned); break;
      case NormalizerStep::Kind::pad_ideographs:
        result = map_characters(result.view(), padded_if_ideograph);
        break;
      case NormalizerStep::Kind::strip_accents: result = map_runs(result.view(), without_accents); break;
      case NormalizerStep::Kind::lowercase: result = map_characters(result.view(), lowered); break;
    }
  }
  return result;
}

}  // namespace quern
