// JSON as model folders hold it. Besides the standard, a UTF-8 byte-order mark is skipped, and the NaN,
// Infinity and -Infinity that Python writes are read as those numbers.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/file.h"

namespace quern {

inline constexpr size_t max_json_bytes = size_t{256} << 20;
inline constexpr int max_json_depth = 128;
inline constexpr size_t max_json_values = 1 << 23;  // one can take 3 bytes in the file and 100 in memory

nlohmann::json read_json_file(const Path& path);

// Errors call the text `name`.
nlohmann::json parse_json(std::string_view text, const std::string& name);

// Null if it is missing, or if `object` is no object.
const nlohmann::json& member(const nlohmann::json& object, std::string_view key);

}  // namespace quern
