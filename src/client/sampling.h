// Sampling as the command line and the server take it.
#pragma once

#include <quern/quern.h>

#include <cstdint>

namespace quern::client {

// The defaults are llama.cpp's.
struct Sampling {
  float temperature = 0.8F;
  int32_t top_k = 40;
  float top_p = 0.95F;
  float min_p = 0.05F;
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int32_t penalty_window = 64;
  int64_t seed = -1;  // random
};

quern_generate_options options_for(const Sampling& sampling);

}  // namespace quern::client
