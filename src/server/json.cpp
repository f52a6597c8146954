#include "server/json.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/numbers.h"
#include "base/utf8.h"
#include "server/api_error.h"
#include "server/limits.h"

namespace quern::server {
namespace {

// Calls `visit` with each sign outside strings, until it returns false. Returns the size of what was read.
template <class Visit>
size_t scan_signs(std::string_view text, Visit visit) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      const size_t size = quoted_size(text.substr(at));
      if (size == 0) break;
      at += size - 1;
    } else if (!visit(text[at])) {
      return at + 1;
    }
  }
  return 0;
}

// Before parsing, which would spend the memory, the time or the stack.
void check_json_limits(std::string_view text) {
  const auto check = [](size_t count, size_t most, const char* what) {
    if (count > most) refuse("", "the JSON passes the limit of {} {}", with_commas(most), what);
  };
  std::vector<size_t> open;  // the keys of each so far
  size_t values = 1;
  size_t keys = 0;
  scan_signs(text, [&](char sign) {
    if (sign == '{' || sign == '[') {
      open.push_back(0);
      check(open.size(), most_json_levels, "levels of nesting");
    } else if (open.empty()) {
      return true;
    } else if (sign == '}' || sign == ']') {
      open.pop_back();
    } else if (sign == ':') {
      check(++open.back(), most_keys_in_object, "keys in an object");
      check(++keys, most_json_keys, "keys");
    }
    if (sign == ',' || sign == '{' || sign == '[') check(++values, most_json_values, "values");
    return true;
  });
}

// Of the escape that `text` starts with: 1 for a surrogate pair's first half, 2 for its second, or else 0.
int surrogate_half(std::string_view text) {
  if (text.size() < 6 || !text.starts_with("\\u")) return 0;
  unsigned code = 0;
  if (std::from_chars(&text[2], &text[2] + 4, code, 16).ptr != &text[2] + 4) return 0;
  return code < 0xD800 || code > 0xDFFF ? 0 : code < 0xDC00 ? 1 : 2;
}

std::string with_whole_characters(std::string_view text) {
  std::string whole;
  whole.reserve(text.size());
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    size_t size = text.starts_with("\\\\") ? 2 : next.size;
    bool is_whole = next.state == Utf8Character::State::valid;
    if (const int half = surrogate_half(text)) {
      is_whole = half == 1 && surrogate_half(text.substr(6)) == 2;
      size = is_whole ? 12 : 6;
    }
    whole += is_whole ? text.substr(0, size) : replacement_character;
    text.remove_prefix(size);
  }
  return whole;
}

}  // namespace

Json parse_json(std::string_view text) {
  check_json_limits(text);
  try {
    return Json::parse(with_whole_characters(text));
  } catch (const Json::exception& error) {
    // It starts with the exception's name, and may end with any amount of the text.
    const std::string_view reason = error.what();
    refuse("", "the body is not valid JSON: {}", reason.substr(reason.find(' ') + 1, 200));
  }
}

size_t bracketed_size(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return 0;
  int64_t depth = 0;
  return scan_signs(text, [&](char sign) {
    depth += sign == '{' || sign == '[' ? 1 : sign == '}' || sign == ']' ? -1 : 0;
    return depth > 0;
  });
}

size_t quoted_size(std::string_view text) {
  for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == '"') return at + 1;
  }
  return 0;
}

}  // namespace quern::server
