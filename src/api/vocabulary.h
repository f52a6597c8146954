#pragma once

#include "api/handles.h"
#include "text/vocabulary.h"

namespace quern::api {

// Fails if the source has none.
Vocabulary vocabulary_of(const quern_source& source, const Reporter& reporter);

}  // namespace quern::api
