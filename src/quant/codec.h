// Between floats and a format's bytes. Both spans hold the same whole number of blocks, at any alignment.
#pragma once

#include <cstdint>
#include <span>

#include "quant/format.h"

namespace quern {

void decode(const Format& format, std::span<const uint8_t> bytes, std::span<float> values);

// Only to a plain format. Fails on a value beyond the format's range, and in block formats on NaN and
// infinity. A block's bytes depend on its own values alone.
void encode(const Format& format, std::span<const float> values, std::span<uint8_t> bytes);

}  // namespace quern
