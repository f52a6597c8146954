// From a format known at run time to code compiled for it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "quant/format.h"

namespace quern {

// Calls action.operator()<F>() for the F that `wanted` is.
template <size_t Index = 0, class Action>
void with_format(const Format& wanted, const Action& action) {
  if constexpr (Index == format::all.size()) {
    fail(Code::internal, "{} is missing from the list of formats", wanted.name);
  } else if (wanted.gguf_type == format::all[Index]->gguf_type) {
    action.template operator()<*format::all[Index]>();
  } else {
    with_format<Index + 1>(wanted, action);
  }
}

inline void check_whole_blocks(const Format& format, size_t values, size_t bytes) {
  if (values % format.block_values != 0 || values / format.block_values * format.block_bytes != bytes) {
    fail(Code::invalid_argument,
         "{} values do not fill {} bytes of {}, whose blocks hold {} values in {} bytes", values, bytes,
         format.name, format.block_values, format.block_bytes);
  }
}

}  // namespace quern
