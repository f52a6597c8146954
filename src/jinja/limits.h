// A template arrives with a downloaded model, so its time, memory and stack are all bounded.
#pragma once

#include <cstddef>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"

namespace quern::jinja {

constexpr size_t max_source_bytes = 1 << 20;
constexpr size_t max_name_bytes = 256;
constexpr int max_nesting = 64;            // brackets and blocks in the source
constexpr int max_tree_height = 256;       // the same, with each operator or filter of a chain as a level
constexpr int max_call_depth = 64;         // macros
constexpr int max_evaluation_depth = 512;  // tree levels, summed over the macros in progress
constexpr int max_value_depth = 128;       // lists and dicts inside each other
constexpr size_t max_text_bytes = 32 << 20;
constexpr size_t max_items = 1'000'000;
constexpr size_t max_range = 100'000;  // as in Jinja's sandbox
constexpr size_t max_steps = 30'000'000;

// The template is at fault. Whoever knows the line adds it.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(Code::bad_file, format, std::forward<Args>(args)...);
}

// Counts one level of recursion for as long as it lives.
class Level {
 public:
  Level(int& depth, int limit, const char* what) : depth_(depth) {
    if (depth >= limit) reject("{} nest deeper than the limit of {}", what, limit);
    ++depth;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

// The work left to one render. A step is one node evaluated, or 16 bytes read or allocated, so that the one
// count bounds both time and memory.
class Budget {
 public:
  void spend(size_t steps) {
    if (steps > left_) reject("rendering takes more than the limit of {} steps", with_commas(max_steps));
    left_ -= steps;
  }
  void spend_bytes(size_t bytes) { spend(bytes / 16); }

  [[nodiscard]] Level descend() {
    spend(1);
    return {depth_, max_evaluation_depth, "expressions, blocks and calls"};
  }

 private:
  size_t left_ = max_steps;
  int depth_ = 0;
};

}  // namespace quern::jinja
