// Slices, transposes and reshapes of a weight happen as it loads, so no kernel meets a view of packed bytes.
#pragma once

#include <optional>

#include "ir/ops.h"

namespace quern::ir {

// The weight that `op` makes of `weight`; nothing for an op of another sort. Fails if it would split a block.
std::optional<Weight> folded(const Op& op, const Weight& weight);

// Would any transpose fold into the weight, once that is reshaped to `shape`, which has as many elements?
bool transposes_freely(const Weight& weight, const Shape& shape);

// Fails unless the view lies inside its tensor, has the weight's size and keeps blocks whole.
void verify_view(const Weight& weight);

}  // namespace quern::ir
