// The file types that a model can be converted to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "quant/format.h"

namespace quern {

// Attention's values and the feed-forward output suffer most from rounding, so some mixes widen them.
enum class Upgrades : uint8_t {
  none,
  first_layers,   // both to Q5_K, in the first few layers
  shared_values,  // likewise, but the values in every layer or none: only where many heads share them
  half_of_layers  // both to Q6_K, in the layers at either end and every third between
};

struct Mix {
  std::string_view name;  // "Q4_K_M"
  uint32_t file_type;     // GGUF's general.file_type
  const Format* format;   // of most matrices
  Upgrades upgrades = Upgrades::none;
};

// In any letter case. Null if there is no such mix.
const Mix* find_mix(std::string_view name);

// "F32, F16, ...", for messages.
std::string mix_names();

}  // namespace quern
