// The codebooks of the formats whose codes stand for several values.
#pragma once

#include <cstdint>
#include <span>

#include "quant/format.h"

namespace quern {

// A word for each code; empty for any other format. Of four values, each byte is a level. Of eight, each
// nibble is a level's place in `levels`, with the first four in the bytes' low halves.
std::span<const uint32_t> grid_of(const Format& format);
// The same in half the room. Nibbles 0, 2, 1 and 3 are the first four levels' places. Of eight values, those
// of the last four are in their upper two bits.
std::span<const uint16_t> short_grid_of(const Format& format);

}  // namespace quern
