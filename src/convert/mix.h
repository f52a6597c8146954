// Target file types, and the format that each gives to a tensor.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "quant/format.h"

namespace quern {

// Which of the tensors that suffer most from rounding get a wider format than the rest.
enum class Upgrades : uint8_t { none, small, medium };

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
