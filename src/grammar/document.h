// A schema's text as a tree, in time proportional to its size.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace quern::grammar {

using Json = nlohmann::ordered_json;

Json parse_document(std::string_view text);

}  // namespace quern::grammar
