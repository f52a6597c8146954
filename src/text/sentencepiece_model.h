#pragma once

#include <string_view>

#include "text/vocabulary.h"

namespace quern {

// Reads the bytes of a tokenizer.model. It must be a BPE model that changes nothing in a text but its spaces.
// The result is not yet checked, and adds neither BOS nor EOS.
Vocabulary read_sentencepiece_model(std::string_view bytes);

}  // namespace quern
