// One function for each architecture: it builds the graph, and returns what Decoder::finish() gives.
#pragma once

#include "models/decoder.h"

namespace quern {

// llama.cpp
Value llama(ModelFile& file, Decoder& decoder);
Value qwen2(ModelFile& file, Decoder& decoder);
Value qwen3(ModelFile& file, Decoder& decoder);
Value phi3(ModelFile& file, Decoder& decoder);

// gemma.cpp
Value gemma2(ModelFile& file, Decoder& decoder);
Value gemma3(ModelFile& file, Decoder& decoder);
Value gemma4(ModelFile& file, Decoder& decoder);

// bert.cpp
Value bert(ModelFile& file, Decoder& decoder);
Value nomic_bert(ModelFile& file, Decoder& decoder);

Value gpt2(ModelFile& file, Decoder& decoder);
Value gpt_oss(ModelFile& file, Decoder& decoder);
Value qwen35(ModelFile& file, Decoder& decoder);

}  // namespace quern
