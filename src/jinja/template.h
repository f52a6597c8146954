// The part of Jinja that chat templates use, with the settings and additions of transformers: trim_blocks,
// lstrip_blocks, break and continue, its tojson, raise_exception, strftime_now and the generation tag.
#pragma once

#include <string_view>

#include "jinja/parser.h"

namespace quern::jinja {

// Immutable; any number of threads may render at once. raise_exception is Code::invalid_argument with the
// template's own message. Every other failure, a limit of limits.h included, is Code::bad_file with the line.
class Template {
 public:
  explicit Template(std::string_view source);
  MarkedText render(const Dict& variables) const;

 private:
  Node root_;
};

}  // namespace quern::jinja
