#include "grammar/string_shape.h"

#include "grammar/spelling.h"

namespace quern::grammar {

StringShape::StringShape(Language language, Counts length, bool is_listed, Budget& budget)
    : language_(std::move(language)),
      length_(length),
      is_listed_(is_listed),
      fewest_(language_.distances_to_acceptance(budget)),
      can_pad_(language_.size() == 1 && !language_[0].edges.empty()),
      is_open_(language_.size()) {
  for (uint32_t state = 0; state < language_.size(); ++state) {
    for (const Language::Edge& edge : language_[state].edges)
      farthest_ = std::max(farthest_, fewest_[edge.target]);
  }
  if (!can_pad_) count_owed_characters(budget);
  if (!is_listed) find_open_states(budget);
}

void StringShape::count_owed_characters(Budget& budget) {
  for (size_t owed = 1; owed <= length_.least; ++owed) {
    for (uint32_t state = 0; state < language_.size(); ++state) {
      budget.spend(1 + language_[state].edges.size());
      uint32_t fewest = unlimited;
      for (const Language::Edge& edge : language_[state].edges)
        fewest = std::min(fewest, fewest_[(owed - 1) * language_.size() + edge.target]);
      fewest_.push_back(fewest == unlimited ? unlimited : fewest + 1);
    }
  }
}

// Under a maximum length, a state that does not accept would need some of the room for itself.
void StringShape::find_open_states(Budget& budget) {
  const auto is_choosy = [&](const Language::State& state) {
    uint32_t plain = 0;
    for (const Language::Edge& edge : state.edges) plain += count_plain(edge.codes);
    return plain < count_plain({0, last_code}) || (length_.most != unlimited && !state.accepts);
  };
  const auto has_plain = [](const Language::Edge& edge) { return count_plain(edge.codes) > 0; };
  const std::vector<uint32_t> distances = language_.distances(is_choosy, has_plain, budget);
  for (uint32_t state = 0; state < language_.size(); ++state) is_open_[state] = distances[state] == unlimited;
}

bool StringShape::can_finish(uint32_t state, uint32_t count) const {
  const size_t owed = length_.least - std::min(count, length_.least);
  const uint64_t fewest = can_pad_ ? owed : fewest_[owed * language_.size() + state];
  return fewest != unlimited && count + fewest <= length_.most;
}

uint32_t StringShape::like_count(uint32_t count, size_t horizon) const {
  return uint64_t{count} + horizon + farthest_ <= length_.most ? std::min(count, length_.least) : count;
}

std::optional<uint32_t> StringShape::plain_room(uint32_t state, uint32_t count) const {
  if (!is_open_[state]) return std::nullopt;
  return length_.most == unlimited ? unlimited : length_.most - count;
}

std::optional<uint32_t> StringShape::length_cap(uint32_t count) const {
  if (farthest_ > 0 || count <= length_.least) return std::nullopt;
  return length_.most - count;
}

}  // namespace quern::grammar
