// The tools that a request offers, and a model's text read as calls of them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/dialect.h"

namespace quern::server {

struct Schema {
  std::string json;
  std::string param;  // where the request gave it
};

struct Tool {
  std::string name;
  Schema parameters;
  bool is_strict = false;
};

struct WrittenCall {
  const Tool* tool;
  std::string arguments;  // a JSON object
};

bool is_tool_name_character(char c);

// `text` lies between the style's opener and its closer. Empty unless all of it is calls of these tools.
std::vector<WrittenCall> read_calls(std::string_view text, const CallStyle& style,
                                    std::span<const Tool> tools);

// The tool whose name an unfinished call has begun with, if it has come that far.
const Tool* tool_being_called(std::string_view text, const CallStyle& style, std::span<const Tool> tools);

}  // namespace quern::server
