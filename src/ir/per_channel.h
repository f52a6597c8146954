// Convolutions with a group for each channel, in a few ops however many channels there are.
#pragma once

#include "ir/builder.h"

namespace quern::ir {

// Do the two functions below suit this convolution? Not if a few channels have many outputs each: then a
// product for each group does better than so many copies of the input.
bool is_per_channel(int64_t groups, int64_t channels, int64_t outputs);

// The operands are shaped as for a Conv, or a ConvTranspose. The weight may also be floats.
Value convolve_per_channel(const Window& window, Value x, Value weight);
Value spread_per_channel(const Window& window, Value x, Value weight);

}  // namespace quern::ir
