#pragma once

#include "adapt/adapter.h"

namespace quern {

enum class Merging : uint8_t {
  little,   // A matrix keeps its bytes, and gets NAME.lora_a and NAME.lora_b beside it, wherever a model can
            // use those.
  all,      // into the matrix's own type if that is a float, or else into F16
  exactly,  // into F32, to be quantised next
};

// `source` with the changes made. A layer's direction becomes its tensor `control`. Rows are merged as they
// are read.
std::shared_ptr<const TensorSource> adapted(std::shared_ptr<const TensorSource> source,
                                            std::shared_ptr<const Changes> changes, Merging merge);

}  // namespace quern
