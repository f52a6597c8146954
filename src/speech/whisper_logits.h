// What is done with a row of Whisper's logits on the host. A token that is ruled out has minus infinity.
#pragma once

#include <cstdint>
#include <span>

#include "models/whisper.h"

namespace quern {

// These two fail if the logits hold NaN or plus infinity.
float log_sum_exp(std::span<const float> logits);
int32_t most_likely(std::span<const float> logits);
// `chance` is from 0 to 1.
int32_t sample(std::span<const float> logits, float temperature, double chance);

// Rules out what may not follow `text`, the tokens chosen so far. With timestamps, text lies between two of
// them, they never go back, and one is due when all together are likelier than any other token.
void apply_rules(const WhisperTokens& tokens, bool timestamps, std::span<const int32_t> text,
                 std::span<float> logits);

}  // namespace quern
