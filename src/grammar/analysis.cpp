#include "grammar/analysis.h"

#include <map>
#include <set>

#include "grammar/sets.h"

namespace quern::grammar {
namespace {

// A type that the shape cannot do without, and that has no height yet.
std::optional<TypeId> missing_part(const Grammar& grammar, ShapeId shape) {
  const auto is_missing = [&](TypeId type) { return grammar.types[type].height == no_height; };
  if (const auto* array = grammar.find<ArrayShape>(shape)) {
    for (size_t i = 0; i < std::min<size_t>(array->count.least, array->items.size()); ++i) {
      if (is_missing(array->items[i])) return array->items[i];
    }
  } else if (const auto* object = grammar.find<ObjectShape>(shape)) {
    for (const ObjectShape::Member& member : object->members) {
      if (member.is_required && is_missing(member.key)) return member.key;
      if (member.is_required && is_missing(member.value)) return member.value;
    }
  }
  return std::nullopt;
}

// Gives `height` to whatever now has all its parts, and says whether anything had.
bool settle(Grammar& grammar, int height) {
  bool has_settled = false;
  for (ShapeId id = 0; id < grammar.shapes.size(); ++id) {
    const bool is_container = grammar.find<ArrayShape>(id) || grammar.find<ObjectShape>(id);
    if (grammar.shapes[id].height != no_height || (is_container && height == 0) || missing_part(grammar, id))
      continue;
    grammar.shapes[id].height = height;
    has_settled = true;
  }
  for (Type& type : grammar.types) {
    if (type.height != no_height) continue;
    for (const ShapeId shape : type.shapes) type.height = std::min(type.height, grammar.shapes[shape].height);
  }
  return has_settled;
}

// Follows required parts down to the one that is to blame.
[[noreturn]] void explain_emptiness(const Grammar& grammar, TypeId type) {
  std::set<TypeId> seen;
  while (grammar.types[type].shapes.size() == 1 && seen.insert(type).second)
    type = missing_part(grammar, grammar.types[type].shapes[0]).value_or(type);
  fail(Code::invalid_argument, "nothing satisfies the schema at {}: {}", grammar.types[type].place,
       seen.contains(type) ? "it must contain itself without end; make the recursion optional"
                           : "its keywords rule out every value; loosen them");
}

// Visits each set of shapes that can be in play together, supposing that no earlier value told them apart.
class AmbiguityCheck {
 public:
  AmbiguityCheck(const Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget) {}

  void run() {
    meet({grammar_.get<ArrayShape>(grammar_.reply).item(0)});
    while (!pending_.empty()) {
      const std::vector<ShapeId>& shapes = *pending_.back();
      pending_.pop_back();
      meet_items(shapes);
      meet_members(shapes);
    }
  }

 private:
  void meet(std::vector<TypeId> types) {
    if (types.empty()) return;
    budget_.work_on(grammar_.types[types[0]].place);
    budget_.spend(16 + 2 * types.size());
    sort_distinct(types);
    std::vector<ShapeId> shapes;
    for (const TypeId type : types) {
      const std::vector<ShapeId>& own = grammar_.types[type].shapes;
      budget_.spend(2 * own.size());
      shapes.insert(shapes.end(), own.begin(), own.end());
    }
    sort_distinct(shapes);
    const size_t strings = std::ranges::count_if(shapes, [&](ShapeId shape) {
      const auto* string = grammar_.find<StringShape>(shape);
      return string && !string->is_listed();
    });
    if (shapes.size() > max_alternatives) refuse_past(budget_.place(), max_alternatives, "alternatives");
    if (strings > max_string_alternatives)
      refuse_past(budget_.place(), max_string_alternatives, "different patterns and lengths for one string");
    const auto [entry, is_new] = seen_.insert(std::move(shapes));
    if (is_new) pending_.push_back(&*entry);
  }

  void meet_items(const std::vector<ShapeId>& shapes) {
    std::vector<const ArrayShape*> arrays;
    size_t longest = 0;
    for (const ShapeId shape : shapes) {
      const auto* array = grammar_.find<ArrayShape>(shape);
      if (!array) continue;
      arrays.push_back(array);
      longest = std::max(longest, array->items.size());
    }
    for (size_t index = 0; index < longest; ++index) {
      std::vector<TypeId> items;
      for (const ArrayShape* array : arrays) {
        if (index < array->count.most) items.push_back(array->item(index));
      }
      budget_.spend(arrays.size());
      meet(std::move(items));
    }
  }

  void meet_members(const std::vector<ShapeId>& shapes) {
    std::vector<TypeId> keys;
    std::vector<TypeId> others;
    std::map<TextId, std::vector<TypeId>> named;
    for (const ShapeId shape : shapes) {
      const auto* object = grammar_.find<ObjectShape>(shape);
      if (!object) continue;
      budget_.spend(4 * object->members.size());
      for (const ObjectShape::Member& member : object->members) {
        keys.push_back(member.key);
        (member.name == ObjectShape::other_names ? others : named[member.name]).push_back(member.value);
      }
    }
    meet(std::move(keys));
    sort_distinct(others);
    for (auto& [name, values] : named) {
      values.insert(values.end(), others.begin(), others.end());
      meet(std::move(values));
    }
    meet(std::move(others));
  }

  const Grammar& grammar_;
  Budget& budget_;
  std::set<std::vector<ShapeId>> seen_;
  std::vector<const std::vector<ShapeId>*> pending_;
};

}  // namespace

void find_heights(Grammar& grammar) {
  int height = 0;
  while (height < no_height && settle(grammar, height)) ++height;
  const TypeId root = grammar.get<ArrayShape>(grammar.reply).item(0);
  if (grammar.types[root].height != no_height) return;
  if (height == no_height) refuse_past("#", max_reply_depth, "levels in a reply");
  explain_emptiness(grammar, root);
}

void check_ambiguity(const Grammar& grammar, Budget& budget) { AmbiguityCheck(grammar, budget).run(); }

}  // namespace quern::grammar
