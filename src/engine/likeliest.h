#pragma once

#include <cstdint>
#include <span>

namespace quern {

// Fills `tokens`, which is no longer than `logits`, with the likeliest ids in ir::TopK's order: largest logit
// first, of equal ones the lower id, and NaN above any number.
void find_likeliest(std::span<const float> logits, std::span<int32_t> tokens);

}  // namespace quern
