#include "text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/utf8.h"

namespace quern {
namespace {

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

std::string to_nfc(std::string_view text) {
  constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    std::array<utf8proc_int32_t, 4> parts{};  // Unicode's longest canonical decomposition
    const auto count = utf8proc_decompose_char(next.code, parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(next.size);
  }
  // utf8proc would sort the marks itself, but in quadratic time.
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto end = std::find_if(marks, codes.end(), [](auto code) { return combining_class(code) == 0; });
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end == codes.end() ? end : end + 1;
  }
  const auto count = static_cast<utf8proc_ssize_t>(codes.size());
  codes.push_back(0);  // room for the terminator, as the UTF-8 is written in place
  const auto size = utf8proc_reencode(codes.data(), count, options);
  return {reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(size)};
}

// Nothing composes with what precedes an ASCII character, so the text is normalised in runs that start at
// one.
FlaggedText compose(FlaggedView input) {
  FlaggedText result;
  for (size_t begin = 0, end = 0; begin < input.text.size(); begin = end) {
    ++end;
    while (end < input.text.size() && static_cast<uint8_t>(input.text[end]) >= 0x80) ++end;
    const FlaggedView run = input.slice(begin, end);
    const std::string composed = run.text.size() == 1 ? std::string(run.text) : to_nfc(run.text);
    if (composed != run.text) {
      result.append(composed, run.has_literal());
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
      case NormalizerStep::Kind::nfc: result = compose(result.view()); break;
      case NormalizerStep::Kind::prepend: result = prepend(result.view(), step.content); break;
      case NormalizerStep::Kind::replace: result = replace(result.view(), step.target, step.content); break;
    }
  }
  return result;
}

}  // namespace quern
