// What a file is, by its content.
#pragma once

#include <cstdint>

#include "base/input_bytes.h"

namespace quern::audio {

struct Identity {
  bool is_mpeg = false;  // otherwise it is for libsndfile
  int64_t start = 0;     // after any ID3 tags
};

// Whether these bytes have the signature of a format that libsndfile reads.
bool starts_recording(std::string_view bytes);

// Fails, saying what the input is instead, unless quern reads it. An endless pipe is refused at once too.
Identity identify(InputBytes& input);

}  // namespace quern::audio
