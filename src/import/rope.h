#pragma once

#include <cstdint>

#include "import/config.h"
#include "import/imported_model.h"

namespace quern {

// Sets the rope.* keys, and adds rope_freqs.weight where each pair's frequency has a divisor of its own.
void import_rope(const Config& config, uint32_t head_size, uint32_t context_length, ImportedModel& model);

}  // namespace quern
