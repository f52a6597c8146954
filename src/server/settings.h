#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "client/sampling.h"

namespace quern::server {

struct Settings {
  std::string api_key;               // empty: none is asked for
  std::vector<std::string> origins;  // whose pages may call the API; "*" is all
  std::vector<std::string> hosts;    // names that may lead to loopback, besides its own
  bool checks_names = false;         // in a request's `model`
  int32_t audio_seconds = 0;         // the longest recording
  // For requests that do not say.
  int64_t max_tokens = -1;
  client::Sampling sampling;
};

// Takes one line. Any thread may call it.
using Log = std::function<void(std::string_view)>;

}  // namespace quern::server
