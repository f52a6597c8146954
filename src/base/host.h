// In a browser: requests to the JavaScript that runs this module. web/src/worker.ts answers them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace quern {

// JSON both ways. The host may read or write `bytes`, and may take its time: the call is then suspended. Only
// the module's first thread may ask.
std::string ask_host(std::string_view request, std::span<const uint8_t> bytes = {});

}  // namespace quern
