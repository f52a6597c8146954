// Splits a template into tokens, with Jinja's trim_blocks and lstrip_blocks applied.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quern::jinja {

struct Token {
  enum class Type { text, name, string, integer, real, symbol, end };

  Type type;
  std::string text;  // a string has its escapes decoded; {{ }} {% %} are symbols
  int line;
};

// The last token is Type::end. `line` follows the lexer, so that after an error it says where.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace quern::jinja
