#pragma once

#include "engine/context.h"
#include "runtime/workload.h"

namespace quern {

// The bounds are those of a context with these options. The runs are a short prompt, a token after it, a long
// prompt in steps of the batch size, and a token after that.
Workload language_workload(const TensorSource& source, const ContextOptions& options,
                           const Reporter& reporter, LanguageModelOptions model_options = {});

}  // namespace quern
