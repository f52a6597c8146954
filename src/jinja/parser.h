// The syntax tree of a template.
#pragma once

#include <string>
#include <vector>

#include "jinja/lexer.h"
#include "jinja/value.h"

namespace quern::jinja {

// Each comment lists the children. `name` and `value` are the node's own fields.
enum class Syntax {
  constant,     // none; `value`
  variable,     // none; `name`
  list,         // items
  tuple,        // items
  dict,         // key, value, key, value, ...
  attribute,    // subject; `name`
  subscript,    // subject, key
  slice,        // subject, start, stop, step
  call,         // callee, arguments
  filter,       // subject, arguments; `name`
  test,         // subject, arguments; `name`
  keyword,      // the value of an argument, or the default of a parameter; `name`
  sign,         // operand; `name` is + or -
  arithmetic,   // left, right; `name` is the operator
  comparison,   // left, then a keyword for each operator and its right side
  logical_not,  // operand
  logical_and,  // left, right
  logical_or,   // left, right
  ternary,      // condition, if true, if false
  capture,      // a block, whose output is the value

  block,          // statements; any other node among them is printed
  branch,         // condition, block, condition, block, ...
  loop,           // target, items, condition, block, else block
  loop_break,     // none
  loop_continue,  // none
  set,            // target, value
  macro,          // a keyword for each parameter, block; `name`
};

struct Node {
  Syntax syntax;
  int line;
  int height = 1;  // bounded, so that code may recurse over the tree
  std::string name;
  Value value;
  std::vector<Node> children;
};

// Gives a block. `line` follows the parser, so that after an error it says where.
Node parse(const std::vector<Token>& tokens, int& line);

}  // namespace quern::jinja
