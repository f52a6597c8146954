// Sets of strings, as deterministic automata over Unicode's scalar values.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "grammar/limits.h"

namespace quern::grammar {

constexpr char32_t last_code = 0x10FFFF;

constexpr char32_t from_surrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

// Both ends belong to it. It is empty by default.
struct CodeRange {
  char32_t first = 1;
  char32_t last = 0;

  bool is_empty() const { return first > last; }
  CodeRange operator&(CodeRange other) const {
    return {std::max(first, other.first), std::min(last, other.last)};
  }
  bool operator==(const CodeRange&) const = default;
};

// Immutable. State 0 is the start. No edge holds a surrogate, or leads where nothing is accepted.
class Language {
 public:
  struct Edge {
    CodeRange codes;
    uint32_t target;
  };
  struct State {
    std::vector<Edge> edges;  // ascending
    bool accepts = false;

    void add(CodeRange codes, uint32_t target);  // less its surrogates
  };

  Language(std::vector<State> states, Budget& budget);
  static Language everything(Budget& budget);
  static Language of_texts(std::vector<std::string_view> texts, Budget& budget);  // valid UTF-8

  Language within(const Language& other, Budget& budget) const { return combined(other, true, budget); }
  Language without(const Language& other, Budget& budget) const { return combined(other, false, budget); }

  uint32_t size() const { return states_.size(); }
  const State& operator[](uint32_t state) const { return states_[state]; }
  std::span<const Edge> edges_meeting(uint32_t state, CodeRange codes) const;

  // The fewest characters from each state to a goal, along the edges that it `follows`; or `unlimited`.
  std::vector<uint32_t> distances(const std::function<bool(const State&)>& is_goal,
                                  const std::function<bool(const Edge&)>& follows, Budget& budget) const;
  std::vector<uint32_t> distances_to_acceptance(Budget& budget) const;

 private:
  Language combined(const Language& other, bool keeps_common, Budget& budget) const;

  std::vector<State> states_;
};

}  // namespace quern::grammar
