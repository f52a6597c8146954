#pragma once

#include <bit>
#include <cstdint>

namespace quern::cpu {

// The compiler's own vectors: operators work on them, so an instruction set's header holds only the rest.
template <class T, int Count>
using Vector __attribute__((vector_size(sizeof(T) * Count))) = T;

template <class To, class From>
[[gnu::always_inline]] inline To as(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace quern::cpu
