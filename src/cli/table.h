// The library's JSON, laid out for reading.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace quern::cli {

using Row = std::vector<std::string>;

// A JSON string, with escapes only where it has control characters, which a terminal would obey.
std::string plain(const nlohmann::json& value);
// A title, and rows in aligned columns.
std::string table(std::string_view title, const std::vector<Row>& rows);

}  // namespace quern::cli
