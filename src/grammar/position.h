// Where a reply stands in its grammar.
//
// JSON's own syntax decides where each value starts and ends. So all the alternatives share one stack, and
// each level holds the shapes that its value may still have. Ambiguity adds up over the levels; it does not
// multiply.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "grammar/grammar.h"

namespace quern::grammar {

// One shape that the value may have, and that it can still be finished as.
struct Reading {
  ShapeId shape;
  uint32_t state = 0;  // a word's letter, an object's member, or as the number's or string's shape says
  uint32_t count = 0;  // items or characters

  bool operator==(const Reading&) const = default;
};

// A value type. Equal positions allow the same text to follow.
struct Position {
  enum class Phase : uint8_t {
    value,
    first_item,
    key,
    first_key,
    colon,
    after_value,
    string,
    number,
    word,
    done
  };

  // The array or object that waits for this value or key.
  struct Outer {
    std::shared_ptr<const Position> position;
    size_t hash = 0;
    bool operator==(const Outer& other) const;
  };

  Phase phase = Phase::value;
  uint8_t depth = 0;  // open arrays and objects
  bool has_line_break = false;
  uint16_t blanks = 0;  // since the last token of JSON, or the line break
  NumberText number;
  std::string character;          // the bytes of an unfinished one, which the readings have not taken
  uint8_t unread_bytes = 0;       // those that are missing from one which they have
  std::vector<Reading> readings;  // by shape
  Outer outer;

  size_t memory() const;
  bool operator==(const Position&) const = default;
};

struct PositionHash {
  size_t operator()(const Position& position) const;
};

Position start_of(const Grammar& grammar);
// Empty unless the reply can still be finished after `byte`.
std::optional<Position> step(const Grammar& grammar, const Position& at, char byte);
bool is_complete(const Grammar& grammar, const Position& at);

// As StringShape's plain_room, over all the readings.
std::optional<uint32_t> plain_room(const Grammar& grammar, const Position& at);
// As StringShape's length_cap, with the position at the least length.
std::optional<std::pair<uint32_t, Position>> length_cap(const Grammar& grammar, const Position& at);
// One that allows the same next `horizon` bytes, and is likelier to have been seen before.
Position like_position(const Grammar& grammar, Position at, size_t horizon);

}  // namespace quern::grammar
