#include "cli/json.h"

#include <nlohmann/json.hpp>

namespace quern::cli {

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace quern::cli
