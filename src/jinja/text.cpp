#include "jinja/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "jinja/limits.h"

namespace quern::jinja {
namespace {

bool is_cased(int32_t code) { return is_lower(code) || is_upper(code); }

bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

void mark(MarkedText& out, size_t begin, size_t end) {
  if (begin == end) return;
  if (!out.literal.empty() && out.literal.back().end == begin) {
    out.literal.back().end = end;
  } else {
    out.literal.push_back({begin, end});
  }
}

auto first_mark_after(const MarkedText& text, size_t offset) {
  return std::ranges::upper_bound(text.literal, offset, {}, &MarkedText::Range::end);
}

// A letter with no capital of its own, such as ß or a ligature, becomes the letters that it folds to.
std::string to_capital(int32_t code, bool title) {
  std::array<int32_t, 4> folded{};
  auto count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || !is_lower(code)) {
    folded[0] = code;
    count = 1;
  }
  std::string text = encode_utf8(title ? utf8proc_totitle(folded[0]) : utf8proc_toupper(folded[0]));
  for (int i = 1; i < count; ++i) text += encode_utf8(title ? folded[i] : utf8proc_toupper(folded[i]));
  return text;
}

std::string to_small(std::string_view text, Character c, int32_t previous) {
  if (c.code == U'İ') return "i\u0307";
  const bool final_sigma = c.code == U'Σ' && is_cased(previous) &&
                           (c.end == text.size() || !is_cased(character_at(text, c.end).code));
  return encode_utf8(final_sigma ? static_cast<int32_t>(U'ς') : utf8proc_tolower(c.code));
}

bool wants_capital(Case wanted, bool first, int32_t previous) {
  switch (wanted) {
    case Case::lower: return false;
    case Case::upper: return true;
    case Case::capitalized: return first;
    case Case::python_title: return !is_cased(previous);
    default: return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != std::string::npos;
  }
}

}  // namespace

Character character_at(std::string_view text, size_t begin) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data()) + begin;
  int32_t code = *bytes;
  const auto size = code < 0x80 ? 1 : utf8proc_iterate(bytes, std::ssize(text) - begin, &code);
  return size > 0 ? Character{code, begin, begin + size} : Character{-1, begin, begin + 1};
}

Character character_before(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && end - begin < 4 && (text[begin] & 0xC0) == 0x80) --begin;
  const Character c = character_at(text, begin);
  return c.end == end ? c : Character{-1, end - 1, end};
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (size_t at = 0; at < text.size(); at = character_at(text, at).end) ++count;
  return count;
}

std::string encode_utf8(int32_t code) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

bool is_space(int32_t code) {
  if (code < 0xA0) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85;
  return in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(int32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_digit(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool is_lower(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }

bool is_printable(int32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

size_t skip_space(std::string_view text, size_t begin) {
  while (begin < text.size()) {
    const Character c = character_at(text, begin);
    if (!is_space(c.code)) break;
    begin = c.end;
  }
  return begin;
}

size_t skip_space_back(std::string_view text) {
  size_t end = text.size();
  while (end > 0) {
    const Character c = character_before(text, end);
    if (!is_space(c.code)) break;
    end = c.begin;
  }
  return end;
}

// Knuth-Morris-Pratt, since string_view::find is quadratic on repetitive text.
std::vector<size_t> find_all(std::string_view text, std::string_view needle, size_t limit) {
  std::vector<size_t> matches;
  const auto found = [&](size_t offset) {
    if (matches.size() == max_items) reject("a search has over {} matches", with_commas(max_items));
    matches.push_back(offset);
  };
  if (needle.empty()) {
    for (size_t at = 0; matches.size() < limit; at = character_at(text, at).end) {
      found(at);
      if (at == text.size()) break;
    }
    return matches;
  }
  if (needle.size() > text.size()) return matches;
  std::vector<uint32_t> border(needle.size());
  const auto extend = [&](size_t length, char next) {
    while (length > 0 && needle[length] != next) length = border[length - 1];
    return length + (needle[length] == next ? 1 : 0);
  };
  for (size_t i = 1; i < needle.size(); ++i) border[i] = extend(border[i - 1], needle[i]);
  for (size_t i = 0, length = 0; i < text.size() && matches.size() < limit; ++i) {
    length = extend(length, text[i]);
    if (length < needle.size()) continue;
    found(i + 1 - length);
    length = 0;
  }
  return matches;
}

std::vector<size_t> find_all_from_end(std::string_view text, std::string_view needle, size_t limit) {
  std::vector<size_t> matches =
      find_all(std::string(text.rbegin(), text.rend()), std::string(needle.rbegin(), needle.rend()), limit);
  for (size_t& match : matches) match = text.size() - match - needle.size();
  std::ranges::reverse(matches);
  return matches;
}

void append(MarkedText& out, std::string_view text, bool literal) {
  if (out.text.size() + text.size() + out.literal.size() * sizeof(MarkedText::Range) > max_text_bytes) {
    reject("a string grows past the limit of {} bytes", with_commas(max_text_bytes));
  }
  if (literal) mark(out, out.text.size(), out.text.size() + text.size());
  out.text += text;
}

void append(MarkedText& out, const MarkedText& text, size_t begin, size_t end) {
  end = std::min(end, text.text.size());
  if (begin >= end) return;
  const size_t start = out.text.size();
  append(out, std::string_view(text.text).substr(begin, end - begin));
  for (auto it = first_mark_after(text, begin); it != text.literal.end() && it->begin < end; ++it) {
    mark(out, start + std::max(it->begin, begin) - begin, start + std::min(it->end, end) - begin);
  }
}

void append_replaced(MarkedText& out, const MarkedText& text, const Replacer& replacer) {
  size_t copied = 0;
  for (size_t at = 0; at < text.text.size();) {
    const Character c = character_at(text.text, at);
    at = c.end;
    const std::optional<std::string> replacement = c.code < 0 ? std::nullopt : replacer(c);
    if (!replacement) continue;
    const auto range = first_mark_after(text, c.begin);
    append(out, text, copied, c.begin);
    append(out, *replacement, range != text.literal.end() && range->begin < c.end);
    copied = c.end;
  }
  append(out, text, copied);
}

MarkedText substring(const MarkedText& text, size_t begin, size_t end) {
  MarkedText out;
  append(out, text, begin, end);
  return out;
}

MarkedText strip(const MarkedText& text, Side side, const MarkedText* characters) {
  std::vector<bool> listed;  // by code + 1, which has room for a stray byte
  for (size_t at = 0; characters != nullptr && at < characters->text.size();) {
    const Character c = character_at(characters->text, at);
    listed.resize(std::max<size_t>(listed.size(), c.code + 2));
    listed[c.code + 1] = true;
    at = c.end;
  }
  const auto unwanted = [&](Character c) {
    return characters == nullptr ? is_space(c.code) : c.code + 1 < std::ssize(listed) && listed[c.code + 1];
  };
  size_t begin = 0;
  size_t end = text.text.size();
  while (side != Side::right && begin < end && unwanted(character_at(text.text, begin))) {
    begin = character_at(text.text, begin).end;
  }
  while (side != Side::left && begin < end && unwanted(character_before(text.text, end))) {
    end = character_before(text.text, end).begin;
  }
  return substring(text, begin, end);
}

MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with, size_t limit) {
  MarkedText out;
  size_t copied = 0;
  for (const size_t match : find_all(text.text, old, limit)) {
    append(out, text, copied, match);
    append(out, with);
    copied = match + old.size();
  }
  append(out, text, copied);
  return out;
}

MarkedText escape_html(const MarkedText& text) {
  MarkedText out;
  append_replaced(out, text, [](Character c) -> std::optional<std::string> {
    switch (c.code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '\'': return "&#39;";
      case '"': return "&#34;";
      default: return std::nullopt;
    }
  });
  return out;
}

MarkedText change_case(const MarkedText& text, Case wanted) {
  MarkedText out;
  int32_t previous = ' ';
  const bool title = wanted == Case::capitalized || wanted == Case::python_title;
  append_replaced(out, text, [&](Character c) -> std::optional<std::string> {
    const int32_t before = std::exchange(previous, c.code);
    if (wants_capital(wanted, c.begin == 0, before)) return to_capital(c.code, title);
    if (is_lower(c.code)) return std::nullopt;
    return to_small(text.text, c, before);
  });
  return out;
}

bool has_case(std::string_view text, Case wanted) {
  bool cased = false;
  for (size_t at = 0; at < text.size();) {
    const Character c = character_at(text, at);
    if (wanted == Case::lower ? is_upper(c.code) : is_lower(c.code)) return false;
    cased = cased || is_cased(c.code);
    at = c.end;
  }
  return cased;
}

std::vector<MarkedText::Range> split_lines(std::string_view text, bool keep_ends) {
  constexpr std::u32string_view breaks = U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029";
  std::vector<MarkedText::Range> lines;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const Character c = character_at(text, at);
    at = c.end;
    if (breaks.find(c.code) == std::string::npos) continue;
    if (text.substr(c.begin).starts_with("\r\n")) ++at;
    if (lines.size() == max_items) reject("a string has over {} lines", with_commas(max_items));
    lines.push_back({begin, keep_ends ? at : c.begin});
    begin = at;
  }
  if (begin < text.size()) lines.push_back({begin, text.size()});
  return lines;
}

}  // namespace quern::jinja
