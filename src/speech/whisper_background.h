#pragma once

#include <cstdint>
#include <span>

namespace quern {

// How many of these frames of Whisper's input, from the first on, hold only a sound that never changes, such
// as hiss, hum or a fan. Speech shows even where it is quieter than that, since it gathers in a few bands.
int64_t background_frames(std::span<const float> features, int64_t bands);

}  // namespace quern
