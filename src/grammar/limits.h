// A schema arrives with a request, so its time, memory and stack are all bounded.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/numbers.h"
#include "base/printable.h"

namespace quern::grammar {

constexpr size_t max_schema_bytes = 1 << 20;
constexpr size_t max_schema_depth = 128;
constexpr size_t max_reference_depth = 128;  // $ref, allOf, anyOf and oneOf that apply to one value
constexpr int max_group_depth = 32;          // in a pattern
constexpr uint32_t max_least_count = 1'000'000;
constexpr size_t max_alternatives = 5'000;  // at one place in a reply
// Those of them that are strings, and not from a list: they can all outlive a whole token.
constexpr size_t max_string_alternatives = 64;
constexpr size_t max_steps = 20'000'000;

constexpr int max_reply_depth = 64;
constexpr int max_digits = 20;  // on each side of the point
constexpr int max_exponent_digits = 3;
constexpr int max_leading_blanks = 4;
constexpr int max_inline_blanks = 2;
constexpr int max_indent_per_level = 8;

// A place is a JSON pointer, fit for a message. A long one loses its start.
inline std::string place_within(const std::string& place, std::string_view key) {
  constexpr size_t longest = 300;
  std::string result = place + '/';
  for (const char c : printable(key)) result += c == '~' ? "~0" : c == '/' ? "~1" : std::string(1, c);
  return result.size() > longest ? "..." + result.substr(result.size() - longest) : result;
}

[[noreturn]] inline void malformed(std::string_view place, std::string_view why) {
  fail(Code::invalid_argument, "the schema is malformed at {}: {}", place, why);
}

[[noreturn]] inline void refuse(std::string_view place, std::string_view why) {
  fail(Code::unsupported, "the schema cannot be guaranteed at {}: {}", place, why);
}

[[noreturn]] inline void refuse_past(std::string_view place, size_t limit, std::string_view what) {
  refuse(place, fmt::format("it passes the limit of {} {}; simplify it", with_commas(limit), what));
}

// The work left to one schema. A step is about 8 bytes allocated or a few comparisons, so that the one count
// bounds both time and memory.
class Budget {
 public:
  void work_on(const std::string& place) { place_ = place; }
  const std::string& place() const { return place_; }

  void spend(size_t steps) {
    if (steps > left_) refuse_past(place_, max_steps, "steps to expand a schema");
    left_ -= steps;
  }

 private:
  std::string place_ = "#";
  size_t left_ = max_steps;
};

constexpr uint32_t unlimited = UINT32_MAX;

// How many characters, items or repeats there may be.
struct Counts {
  uint32_t least = 0;
  uint32_t most = unlimited;

  bool is_empty() const { return least > most; }
  Counts operator&(Counts other) const { return {std::max(least, other.least), std::min(most, other.most)}; }
  bool operator==(const Counts&) const = default;
};

}  // namespace quern::grammar
