// Generation's structs, to and from the C API's.
#pragma once

#include <quern/quern.h>

#include "generation/generation.h"

namespace quern::api {

GenerateOptions generate_options(const quern_generate_options& given);
// It points into `event`.
quern_token_event event_for(const TokenEvent& event);
void write_result(quern_generate_result* theirs, const GenerateResult& result);

}  // namespace quern::api
