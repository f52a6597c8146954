// JSON from outside: a request's, or a model's.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace quern::server {

// A template lists a tool's parameters, and a schema its properties, in the order that they came in.
using Json = nlohmann::ordered_json;

// Refuses what is not JSON, or passes a limit. Half a character, as bytes or as an escape, becomes U+FFFD:
// clients that shorten a text leave those.
Json parse_json(std::string_view text);

// The size of the array or object that `text` starts with, by its brackets alone. 0 if it does not close.
size_t bracketed_size(std::string_view text);
// The same of a string, with its quotes.
size_t quoted_size(std::string_view text);

}  // namespace quern::server
