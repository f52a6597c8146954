// Python's string operations on UTF-8 text that keeps its literal marks. Offsets are in bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/marked_text.h"

namespace quern::jinja {

constexpr size_t unlimited = SIZE_MAX;

// A byte that is not UTF-8 counts as one character, with a negative code.
struct Character {
  int32_t code;
  size_t begin;
  size_t end;
};

Character character_at(std::string_view text, size_t begin);
Character character_before(std::string_view text, size_t end);
size_t count_characters(std::string_view text);
std::string encode_utf8(int32_t code);
bool is_space(int32_t code);
bool is_letter(int32_t code);
bool is_digit(int32_t code);
bool is_lower(int32_t code);
bool is_upper(int32_t code);
bool is_printable(int32_t code);

// The first offset from `begin` that is not white space, and the end of the text without its trailing space.
size_t skip_space(std::string_view text, size_t begin);
size_t skip_space_back(std::string_view text);

// The first `limit` matches that do not overlap, in linear time. An empty needle matches between characters.
std::vector<size_t> find_all(std::string_view text, std::string_view needle, size_t limit);
// The last `limit` of them, found from the right, in ascending order. The needle is not empty.
std::vector<size_t> find_all_from_end(std::string_view text, std::string_view needle, size_t limit);

// All text grows through these, which enforce max_text_bytes.
void append(MarkedText& out, std::string_view text, bool literal = false);
void append(MarkedText& out, const MarkedText& text, size_t begin = 0, size_t end = unlimited);

// Appends `text` with some characters replaced. A replacement is literal if its character was.
using Replacer = std::function<std::optional<std::string>(Character)>;
void append_replaced(MarkedText& out, const MarkedText& text, const Replacer& replacer);

MarkedText substring(const MarkedText& text, size_t begin, size_t end = unlimited);

enum class Side { left, right, both };
// Without `characters`, it strips white space.
MarkedText strip(const MarkedText& text, Side side, const MarkedText* characters);
MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with, size_t limit);
MarkedText escape_html(const MarkedText& text);

// Python starts a word after any uncased character, Jinja's title filter only after a space, dash or bracket.
enum class Case { lower, upper, capitalized, python_title, jinja_title };
MarkedText change_case(const MarkedText& text, Case wanted);
// There is a cased character, and all such have this case, which is lower or upper.
bool has_case(std::string_view text, Case wanted);

std::vector<MarkedText::Range> split_lines(std::string_view text, bool keep_ends);

}  // namespace quern::jinja
