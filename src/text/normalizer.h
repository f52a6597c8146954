#pragma once

#include <span>

#include "base/marked_text.h"
#include "text/flagged_text.h"
#include "text/vocabulary.h"

namespace quern {

// Puts U+FFFD in the place of invalid UTF-8. Fails for a literal range that is out of order or of bounds.
FlaggedText to_valid_text(const MarkedText& marked);

// What replaces a literal byte is literal too.
FlaggedText normalize(std::span<const NormalizerStep> steps, FlaggedView input);

}  // namespace quern
