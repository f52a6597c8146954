#pragma once

#include "base/reporter.h"
#include "generation/generation.h"

namespace quern {

// Runs a generation alone, in this sequence, reusing what the cache holds of its prompt. `on_token` may be
// empty, and stops it by returning false. `reporter` follows the prompt's steps, and may cancel between them.
GenerateResult generate(Context& context, int sequence, Generation generation,
                        const std::function<bool(const TokenEvent&)>& on_token, const Reporter& reporter);

}  // namespace quern
