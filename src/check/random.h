// Seeded data. Case files name it by its seed, so these sequences are part of that format.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "quant/format.h"

namespace quern {

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  float uniform() { return static_cast<float>(engine_() >> 8) * 0x1p-23F - 1; }

  std::vector<float> floats(int64_t count, float size = 1);
  // Floats that blocks of 32 hold exactly in 8 bits, as do F16 and BF16. A kernel that rounds its input then
  // works on the very numbers that the reference has, and can be held as tightly as one that does not.
  std::vector<float> exact_floats(int64_t count, float size = 1);
  // Every byte of a block but its scales is random, or `fill`.
  std::vector<uint8_t> weights(const Format& format, int64_t count, std::optional<uint8_t> fill = {});

 private:
  std::mt19937 engine_;
};

}  // namespace quern
