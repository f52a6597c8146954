#pragma once

#include <cstdint>

#include "base/input_bytes.h"

namespace quern::audio {

// Fails unless the input is one Ogg stream with every page whole. libsndfile passes over the rest in silence.
void examine_ogg(InputBytes& input, int64_t start);

}  // namespace quern::audio
