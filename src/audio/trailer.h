// What follows the end that a recording's header gives.
#pragma once

#include <cstdint>

#include "base/input_bytes.h"

namespace quern::audio {

// Whether there is more than tags, chunks and padding. It fails if another file starts there. It reads once,
// so a pipe need not go back.
bool has_unexplained_trailer(InputBytes& input, int64_t offset);
// The same, as a warning that those bytes are not read.
void check_trailer(InputBytes& input, int64_t offset);

}  // namespace quern::audio
