// What containers promise. libsndfile reads a file that is cut short as if it were whole, and cannot take a
// WAV file of unknown length from a pipe.
#pragma once

#include <cstdint>
#include <optional>

#include "base/input_bytes.h"

namespace quern::audio {

// Samples that need no header, and so no seeking.
struct RawSamples {
  int64_t offset = 0;
  std::optional<int64_t> bytes;  // none: up to the input's end
  int encoding = 0;              // libsndfile's SF_FORMAT_PCM_16 and the like
  int channels = 0;
  int sample_rate = 0;
  int frame_bytes = 0;
};

// Fails if the input is shorter than its header says, where that shows without decoding, or has parts that
// libsndfile would leave out. For a WAV file of plain samples it says where they are, and copies no pipe.
std::optional<RawSamples> examine_container(InputBytes& input, int64_t start);

}  // namespace quern::audio
