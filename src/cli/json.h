#pragma once

#include <string>

namespace quern::cli {

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(const std::string& text);

}  // namespace quern::cli
