// One function for each architecture: it builds the graph, and returns the logits.
#pragma once

#include "models/blocks.h"

namespace quern {

Value llama(ModelFile& file, const Decoder& decoder);
Value gpt2(ModelFile& file, const Decoder& decoder);

}  // namespace quern
