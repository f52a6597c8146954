// Checks a chat request and puts it in the shape that templates expect.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "jinja/value.h"

namespace quern {

using Contents = std::map<size_t, jinja::Value>;  // by the message's index

struct ChatRequest {
  // The template's variables. In each message, null fields are gone, content is a string (an assistant's
  // missing content and a tool's object are empty; text parts are joined by newlines) and tool arguments are
  // an object.
  jinja::Dict variables;
  // The same messages with tool arguments left as the JSON strings they were, if any were.
  std::optional<jinja::Value> messages_with_string_arguments;
  // The lists of text parts and the tools' objects, as they were given. Only the usual roles have them.
  Contents structured_contents;
};

// A bad request is Code::invalid_argument, with the name of the field.
// With `has_channels`, a reply that comes back as gpt-oss wrote it is parted into reasoning and content.
ChatRequest read_chat_request(std::string_view json, bool has_channels);

}  // namespace quern
