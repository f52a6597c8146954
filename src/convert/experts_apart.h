#pragma once

#include <memory>

#include "formats/tensor_source.h"

namespace quern {

// `source` with each ffn_gate_up_exps as ffn_gate_exps and ffn_up_exps. A model uses the halves apart, so
// only then can they be read in place from a file. A stack with a scale or a bias beside it stays whole.
std::shared_ptr<const TensorSource> with_experts_apart(std::shared_ptr<const TensorSource> source);

}  // namespace quern
