#pragma once

#include <cstdint>
#include <span>

#include "client/handles.h"

namespace quern::client {

// Cuts a text's tokens down to `most`, keeping what the tokenizer adds after a text. False, with nothing cut,
// if that would leave none of the text.
bool cut_to_fit(Tokens& tokens, int64_t most, const Tokenizer& tokenizer);

// Texts count from 1.
void require_finite(std::span<const float> vector, size_t text);

}  // namespace quern::client
