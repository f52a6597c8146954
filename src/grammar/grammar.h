// A schema as the values that may be written for it: types, each a union of shapes.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "grammar/demands.h"
#include "grammar/number_shape.h"
#include "grammar/string_shape.h"

namespace quern::grammar {

using TypeId = uint32_t;
using ShapeId = uint32_t;

struct WordShape {
  std::string_view text;  // null, false or true
};

struct ArrayShape {
  std::vector<TypeId> items;  // the last stands for all later ones too
  Counts count;

  TypeId item(size_t index) const { return items[std::min(index, items.size() - 1)]; }
};

struct ObjectShape {
  static constexpr TextId other_names = UINT32_MAX;  // only the last member's. It may repeat
  struct Member {
    TextId name;
    TypeId key;
    TypeId value;
    bool is_required;
  };
  std::vector<Member> members;
  size_t required_end = 0;  // from here on they are optional
};

// A height is the fewest levels of arrays and objects that a value can have.
constexpr int no_height = max_reply_depth + 1;

struct Shape {
  std::variant<WordShape, NumberShape, StringShape, ArrayShape, ObjectShape> form;
  int height = no_height;
};

struct Type {
  std::string place;
  std::vector<ShapeId> shapes;  // sorted
  int height = no_height;
};

// Every shape of a word, a number or a string has a value, and so has whatever has a height.
struct Grammar {
  std::vector<Shape> shapes;
  std::vector<Type> types;
  ShapeId reply = 0;  // an array without brackets, whose one item is the value

  template <class Form>
  const Form* find(ShapeId shape) const {
    return std::get_if<Form>(&shapes[shape].form);
  }
  template <class Form>
  const Form& get(ShapeId shape) const {
    return std::get<Form>(shapes[shape].form);
  }
};

Grammar compile_schema(std::string_view schema);

}  // namespace quern::grammar
