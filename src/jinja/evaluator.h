// Walks the syntax tree.
#pragma once

#include "jinja/parser.h"

namespace quern::jinja {

// `line` follows the evaluator, so that after an error it says where.
MarkedText evaluate(const Node& root, const Dict& variables, int& line);

}  // namespace quern::jinja
