// The strings of a language that have a fitting length.
#pragma once

#include <optional>
#include <vector>

#include "grammar/language.h"

namespace quern::grammar {

// A string in progress is a state of the language and a count of characters.
class StringShape {
 public:
  StringShape(Language language, Counts length, bool is_listed, Budget& budget);

  const Language& language() const { return language_; }
  bool is_listed() const { return is_listed_; }  // by an enum, a const or a property's name

  bool accepts(uint32_t state, uint32_t count) const {
    return language_[state].accepts && count >= length_.least;
  }
  bool can_finish(uint32_t state, uint32_t count) const;

  // Counting stops once it no longer matters, so that states repeat.
  uint32_t count_after(uint32_t count) const {
    return length_.most == unlimited ? std::min(count + 1, length_.least) : count + 1;
  }
  // The lowest count that is known to allow the same next `horizon` characters.
  uint32_t like_count(uint32_t count, size_t horizon) const;

  // If all runs of plain characters up to some length can come next, and no longer one can: that length.
  std::optional<uint32_t> plain_room(uint32_t state, uint32_t count) const;
  // If the count matters only in ruling out runs of characters past some length: that length. Shorter runs
  // are then allowed just as they are at the least length.
  std::optional<uint32_t> length_cap(uint32_t count) const;
  uint32_t least_length() const { return length_.least; }

 private:
  void count_owed_characters(Budget& budget);
  void find_open_states(Budget& budget);

  Language language_;
  Counts length_;
  bool is_listed_;
  // [owed][state]: the fewest characters, but at least `owed`, that finish a string.
  std::vector<uint32_t> fewest_;
  bool can_pad_ = false;   // any length will do, so fewest_ has only its first row
  uint32_t farthest_ = 0;  // from acceptance, of the states that an edge leads to
  std::vector<bool> is_open_;
};

}  // namespace quern::grammar
