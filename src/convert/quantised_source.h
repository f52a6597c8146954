#pragma once

#include <memory>

#include "base/reporter.h"
#include "convert/mix.h"
#include "formats/tensor_source.h"

namespace quern {

// `source`, which has GGUF's tensor names and metadata, as a file of type `mix` would hold it. Nothing is
// converted until read() asks for it, and nothing is cached. All warnings come during this call.
std::shared_ptr<const TensorSource> quantised(std::shared_ptr<const TensorSource> source, const Mix& mix,
                                              const Reporter& reporter);
// `source` in its own formats, but for the small tensors that other readers of GGUF take only as F32.
std::shared_ptr<const TensorSource> with_exact_tensors(const std::shared_ptr<const TensorSource>& source);

}  // namespace quern
