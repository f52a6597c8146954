#include "check/random.h"

#include <algorithm>
#include <cmath>

#include "quant/codec.h"
#include "quant/samples.h"

namespace quern {

std::vector<float> Random::floats(int64_t count, float size) {
  std::vector<float> values(count);
  for (float& value : values) value = size * uniform();
  return values;
}

std::vector<float> Random::exact_floats(int64_t count, float size) {
  std::vector<float> values(count);
  for (int64_t first = 0; first < count; first += 32) {
    const float step = std::ldexp(1.0F, std::ilogb(size) - 7 - static_cast<int>(below(3)));
    const int64_t length = std::min<int64_t>(32, count - first);
    for (int64_t i = 0; i < length; ++i) values[first + i] = step * static_cast<float>(below(255) - 127);
    const int64_t largest = first + below(length);
    values[largest] = step * (below(2) == 0 ? 127.0F : -127.0F);
  }
  return values;
}

std::vector<uint8_t> Random::weights(const Format& format, int64_t count, std::optional<uint8_t> fill) {
  std::vector<uint8_t> bytes(format.bytes_for(count));
  if (!format.quantised()) {
    encode(format, floats(count, 0.1F), bytes);
    return bytes;
  }
  for (uint8_t& byte : bytes) byte = fill.value_or(static_cast<uint8_t>(engine_()));
  // Equal blocks repeat each rounding of a weight, so where their signs may cancel, their scales are exact.
  for (size_t block = 0; block < bytes.size(); block += format.block_bytes) {
    const float size = 0.2F * uniform();
    set_block_sizes(format, &bytes[block], size, format.has_minimum() ? 0.2F * uniform() : 0,
                    fill && !format.has_minimum());
  }
  return bytes;
}

}  // namespace quern
