#pragma once

#include <string>
#include <vector>

#include "models/whisper.h"
#include "text/vocabulary.h"

namespace quern {

// From the text tokens, by id and in GPT-2's alphabet. Any two tokens that spell a third are merged, in the
// order of the third's id, as in OpenAI's own tokenizer.
Vocabulary whisper_vocabulary(std::vector<std::string> text_tokens, const WhisperTokens& layout);

}  // namespace quern
