// The only way in for x86 intrinsics, so that the tests can put emulated ones in their place.
#pragma once

#include <immintrin.h>

// GCC copies the accumulator to and from another register around the intrinsic form of this instruction.
#define QUERN_DPBUSD(encoding, constraint, sums, unsigned_bytes, signed_bytes) \
  asm(encoding "vpdpbusd %2, %1, %0"                                           \
      : "+" constraint(sums)                                                   \
      : constraint(unsigned_bytes), constraint(signed_bytes))

// Makes the compiler finish a sum here. Left alone, it regroups integer additions and runs out of registers.
#define QUERN_KEEP_IN_REGISTER(vector) asm("" : "+v"(vector))
