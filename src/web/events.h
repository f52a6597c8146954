// Tells the package what is happening.
#pragma once

#include <quern/quern.h>

#include <nlohmann/json.hpp>

namespace quern::web {

using nlohmann::json;

// False if the package wants the work to stop.
bool send(const json& event);
// Sends warnings and progress.
extern const quern_reporter reporter;

}  // namespace quern::web
