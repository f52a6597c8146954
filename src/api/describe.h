// The API's JSON documents. They are valid UTF-8 whatever the files hold: other bytes become U+FFFD.
#pragma once

#include <string>

#include "formats/tensor_source.h"
#include "runtime/registry.h"

namespace quern::api {

std::string describe(const Registry& registry);
// A number that JSON cannot spell, such as NaN, is null.
std::string describe(const TensorSource& source);

}  // namespace quern::api
