#pragma once

#include <vector>

#include "base/reporter.h"
#include "convert/mix.h"
#include "formats/tensor_source.h"

namespace quern {

// The tensors of `source`, each with the format that published files of type `mix` give it, so that a name
// such as Q4_K_M means the same size and speed everywhere. Tensors that quern cannot decode stay as they are.
std::vector<TensorInfo> choose_formats(const TensorSource& source, const Mix& mix, const Reporter& reporter);
// Only the small tensors change that are F32 in a file of any type.
std::vector<TensorInfo> keep_formats(const TensorSource& source);

}  // namespace quern
