// Blocks for tests of kernels, in any format: random bytes, with sensible scales.
#pragma once

#include <cstdint>

#include "quant/format.h"

namespace quern {

// Gives a block the scale and the minimum that keep its values within about these sizes. With `exact` they
// are powers of two, so that few values are rounded as F16s.
void set_block_sizes(const Format& format, uint8_t* block, float size, float minimum_size,
                     bool exact = false);

}  // namespace quern
