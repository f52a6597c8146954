#include "grammar/position.h"

#include "base/ascii.h"
#include "grammar/sets.h"
#include "grammar/spelling.h"

namespace quern::grammar {
namespace {

using Phase = Position::Phase;
using Next = std::optional<Position>;

// At the same level, with no token of JSON under way.
Next moved(const Position& at, Phase phase, std::vector<Reading> readings) {
  if (readings.empty()) return std::nullopt;
  return Position{.phase = phase, .depth = at.depth, .readings = std::move(readings), .outer = at.outer};
}

bool is_in_object(const Grammar& grammar, const Position& at) {
  return grammar.find<ObjectShape>(at.readings[0].shape) != nullptr;
}

bool is_between_characters(const Position& at) {
  return at.phase == Phase::string && at.character.empty() && at.unread_bytes == 0;
}

// Calls visit(type, reading afterwards) for each key or value that can come next in an array or an object.
template <class Visit>
void visit_parts(const Grammar& grammar, Reading reading, bool wants_key, int depth, Visit visit) {
  const auto fits = [&](TypeId type) { return depth + grammar.types[type].height <= max_reply_depth; };
  if (const auto* array = grammar.find<ArrayShape>(reading.shape)) {
    const TypeId item = array->item(reading.count);
    if (reading.count == array->count.most || !fits(item)) return;
    // Counting stops once it no longer matters, so that positions repeat.
    reading.count += array->count.most != unlimited || reading.count < array->count.least ||
                     reading.count + 1 < array->items.size();
    return visit(item, reading);
  }
  const auto& members = grammar.get<ObjectShape>(reading.shape).members;
  if (!wants_key) {
    const ObjectShape::Member& member = members[reading.state];
    reading.state += member.name != ObjectShape::other_names;
    return visit(member.value, reading);
  }
  for (; reading.state < members.size(); ++reading.state) {
    const ObjectShape::Member& member = members[reading.state];
    if (fits(member.key) && fits(member.value)) visit(member.key, reading);
    if (member.is_required) break;
  }
}

bool is_whole(const Grammar& grammar, const Position& at, Reading reading) {
  if (const auto* string = grammar.find<StringShape>(reading.shape))
    return string->accepts(reading.state, reading.count);
  if (const auto* number = grammar.find<NumberShape>(reading.shape))
    return number->accepts(at.number, reading.state);
  if (const auto* array = grammar.find<ArrayShape>(reading.shape)) return reading.count >= array->count.least;
  if (const auto* object = grammar.find<ObjectShape>(reading.shape))
    return reading.state >= object->required_end;
  return true;
}

// Ends a key or a value. The level outside keeps the readings that wanted one of its shapes.
Next leave(const Grammar& grammar, const Position& at) {
  std::vector<ShapeId> whole;
  for (const Reading reading : at.readings) {
    if (is_whole(grammar, at, reading)) whole.push_back(reading.shape);
  }
  if (whole.empty()) return std::nullopt;
  const Position& outer = *at.outer.position;
  if (outer.depth == 0) return Position{.phase = Phase::done};
  const bool was_key = outer.phase == Phase::key;
  std::vector<Reading> readings;
  for (const Reading reading : outer.readings) {
    visit_parts(grammar, reading, was_key, outer.depth, [&](TypeId type, Reading after) {
      if (share_a_value(grammar.types[type].shapes, whole)) readings.push_back(after);
    });
  }
  return moved(outer, was_key ? Phase::colon : Phase::after_value, std::move(readings));
}

bool starts_with(const Grammar& grammar, ShapeId shape, char byte) {
  if (const auto* word = grammar.find<WordShape>(shape)) return word->text[0] == byte;
  if (grammar.find<NumberShape>(shape)) return byte == '-' || is_ascii_digit(byte);
  return byte == (grammar.find<StringShape>(shape) ? '"' : grammar.find<ArrayShape>(shape) ? '[' : '{');
}

// Starts a key or a value, as the phase says.
Next enter(const Grammar& grammar, const Position& at, Phase phase, char byte) {
  const std::string_view openings = phase == Phase::key ? "\"" : "\"[{tfn-0123456789";
  if (openings.find(byte) == std::string_view::npos) return std::nullopt;
  std::vector<TypeId> types;
  for (const Reading reading : at.readings)
    visit_parts(grammar, reading, phase == Phase::key, at.depth,
                [&](TypeId type, Reading) { types.push_back(type); });
  sort_distinct(types);
  std::vector<ShapeId> shapes;
  for (const TypeId type : types) {
    for (const ShapeId shape : grammar.types[type].shapes) {
      if (starts_with(grammar, shape, byte) && at.depth + grammar.shapes[shape].height <= max_reply_depth)
        shapes.push_back(shape);
    }
  }
  if (shapes.empty()) return std::nullopt;
  sort_distinct(shapes);

  const Position outer{.phase = phase, .depth = at.depth, .readings = at.readings, .outer = at.outer};
  Position inner{.depth = at.depth, .outer = {std::make_shared<Position>(outer), PositionHash()(outer)}};
  for (const ShapeId shape : shapes) inner.readings.push_back({shape});
  if (byte == '"') {
    inner.phase = Phase::string;
  } else if (byte == '[' || byte == '{') {
    inner.phase = byte == '[' ? Phase::first_item : Phase::first_key;
    ++inner.depth;
  } else {
    inner.phase = grammar.find<WordShape>(shapes[0]) ? Phase::word : Phase::number;
    return step(grammar, inner, byte);
  }
  return inner;
}

Next after_comma(const Grammar& grammar, const Position& at) {
  std::vector<Reading> readings;
  for (const Reading reading : at.readings) {
    bool goes_on = false;
    visit_parts(grammar, reading, true, at.depth, [&](TypeId, Reading) { goes_on = true; });
    if (goes_on) readings.push_back(reading);
  }
  return moved(at, is_in_object(grammar, at) ? Phase::key : Phase::value, std::move(readings));
}

Next after_whitespace(Position at, char byte) {
  if (at.depth == 0) return ++at.blanks <= max_leading_blanks ? Next(std::move(at)) : std::nullopt;
  if (at.has_line_break && (byte == '\n' || byte == '\r')) return std::nullopt;
  if (byte == '\n') {
    at.has_line_break = true;
    at.blanks = 0;
  } else if (++at.blanks > (at.has_line_break ? max_indent_per_level * at.depth : max_inline_blanks)) {
    return std::nullopt;
  }
  return at;
}

Next step_between_values(const Grammar& grammar, const Position& at, char byte) {
  if (byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r') return after_whitespace(at, byte);
  if (byte == (is_in_object(grammar, at) ? '}' : ']')) {
    const bool may_close =
        at.phase == Phase::first_item || at.phase == Phase::first_key || at.phase == Phase::after_value;
    return may_close ? leave(grammar, at) : std::nullopt;
  }
  switch (at.phase) {
    case Phase::colon: return byte == ':' ? moved(at, Phase::value, at.readings) : std::nullopt;
    case Phase::after_value: return byte == ',' ? after_comma(grammar, at) : std::nullopt;
    case Phase::key:
    case Phase::first_key: return enter(grammar, at, Phase::key, byte);
    default: return enter(grammar, at, Phase::value, byte);
  }
}

// An edge for one of the codes after which the string can still be finished.
const Language::Edge* way_on(const StringShape& string, Reading reading, const Spelling& spelling) {
  for (const CodeRange codes : spelling.codes) {
    for (const Language::Edge& edge : string.language().edges_meeting(reading.state, codes)) {
      if (string.can_finish(edge.target, string.count_after(reading.count))) return &edge;
    }
  }
  return nullptr;
}

Next step_in_string(const Grammar& grammar, const Position& at, char byte) {
  if (at.unread_bytes > 0) {
    if ((byte & 0xC0) != 0x80) return std::nullopt;
    Position next = at;
    --next.unread_bytes;
    return next;
  }
  if (byte == '"' && at.character.empty()) return leave(grammar, at);

  std::string character = at.character + byte;
  const Spelling spelling = read_spelling(character);
  std::vector<Reading> waiting;
  std::vector<Reading> advanced;
  for (const Reading reading : at.readings) {
    const auto& string = grammar.get<StringShape>(reading.shape);
    const Language::Edge* edge = way_on(string, reading, spelling);
    if (!edge) continue;
    waiting.push_back(reading);
    if (spelling.is_well_formed && (edge->codes & spelling.codes[0]) == spelling.codes[0])
      advanced.push_back({reading.shape, edge->target, string.count_after(reading.count)});
  }
  // Taking a character as soon as its other bytes cannot matter saves a position for each start of one.
  const bool is_taken = advanced.size() == waiting.size();
  Next next = moved(at, Phase::string, std::move(is_taken ? advanced : waiting));
  if (next && is_taken) next->unread_bytes = spelling.free_bytes;
  if (next && !is_taken) next->character = std::move(character);
  return next;
}

Next step_in_number(const Grammar& grammar, const Position& at, char byte) {
  NumberText text = at.number;
  if (!text.push(byte)) {
    if (std::string_view(",]} \n\t\r").find(byte) == std::string_view::npos) return std::nullopt;
    const Next outside = leave(grammar, at);
    return outside ? step(grammar, *outside, byte) : std::nullopt;
  }
  std::vector<Reading> readings;
  for (const Reading reading : at.readings) {
    const auto& number = grammar.get<NumberShape>(reading.shape);
    const uint32_t state = number.state_after(text, byte, reading.state);
    if (number.can_finish(text, state)) readings.push_back({reading.shape, state});
  }
  Next next = moved(at, Phase::number, std::move(readings));
  if (next) next->number = text;
  return next;
}

// Its first letter left one reading.
Next step_in_word(const Grammar& grammar, const Position& at, char byte) {
  const Reading reading = at.readings[0];
  const std::string_view rest = grammar.get<WordShape>(reading.shape).text.substr(reading.state);
  if (byte != rest[0]) return std::nullopt;
  return rest.size() == 1 ? leave(grammar, at) : moved(at, Phase::word, {{reading.shape, reading.state + 1}});
}

}  // namespace

bool Position::Outer::operator==(const Outer& other) const {
  return position == other.position ||
         (hash == other.hash && position && other.position && *position == *other.position);
}

// The level outside may be this position's alone. Those further out are counted by theirs.
size_t Position::memory() const {
  const size_t count = readings.capacity() + (outer.position ? outer.position->readings.capacity() : 0);
  return 2 * sizeof(Position) + count * sizeof(Reading);
}

size_t PositionHash::operator()(const Position& position) const {
  uint64_t hash = position.outer.hash;
  const auto mix = [&](auto... values) {
    ((hash = (hash ^ hash >> 29 ^ static_cast<uint64_t>(values)) * 0x9E3779B97F4A7C15), ...);
  };
  const NumberText& number = position.number;
  mix(position.phase, position.has_line_break, position.blanks, position.unread_bytes);
  mix(number.part, number.is_negative, number.significant, number.decimals, number.exponent);
  for (const char byte : position.character) mix(byte);
  for (const Reading reading : position.readings) mix(reading.shape, reading.state, reading.count);
  return hash ^ hash >> 32;
}

Position start_of(const Grammar& grammar) { return {.readings = {{grammar.reply}}}; }

std::optional<Position> step(const Grammar& grammar, const Position& at, char byte) {
  switch (at.phase) {
    case Phase::done: return std::nullopt;
    case Phase::string: return step_in_string(grammar, at, byte);
    case Phase::number: return step_in_number(grammar, at, byte);
    case Phase::word: return step_in_word(grammar, at, byte);
    default: return step_between_values(grammar, at, byte);
  }
}

bool is_complete(const Grammar& grammar, const Position& at) {
  return at.phase == Phase::done || (at.phase == Phase::number && at.depth == 0 && leave(grammar, at));
}

std::optional<uint32_t> plain_room(const Grammar& grammar, const Position& at) {
  if (!is_between_characters(at)) return std::nullopt;
  uint32_t most = 0;
  bool all_know = true;
  for (const Reading reading : at.readings) {
    const auto room = grammar.get<StringShape>(reading.shape).plain_room(reading.state, reading.count);
    all_know &= room.has_value();
    most = std::max(most, room.value_or(0));
  }
  return all_know || most == unlimited ? std::optional(most) : std::nullopt;
}

std::optional<std::pair<uint32_t, Position>> length_cap(const Grammar& grammar, const Position& at) {
  if (!is_between_characters(at) || at.readings.size() > 1) return std::nullopt;
  const auto& string = grammar.get<StringShape>(at.readings[0].shape);
  const std::optional<uint32_t> cap = string.length_cap(at.readings[0].count);
  if (!cap) return std::nullopt;
  Position shortest = at;
  shortest.readings[0].count = string.least_length();
  return std::pair(*cap, std::move(shortest));
}

Position like_position(const Grammar& grammar, Position at, size_t horizon) {
  if (at.phase != Phase::string) return at;
  for (Reading& reading : at.readings)
    reading.count = grammar.get<StringShape>(reading.shape).like_count(reading.count, horizon);
  return at;
}

}  // namespace quern::grammar
