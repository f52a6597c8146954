// The only way in for x86 intrinsics, so that the tests can put emulated ones in their place.
#pragma once

#include <immintrin.h>

#include <cstdint>

// GCC copies the accumulator to and from another register around the intrinsic form of this instruction.
#define QUERN_DPBUSD(encoding, constraint, sums, unsigned_bytes, signed_bytes) \
  asm(encoding "vpdpbusd %2, %1, %0"                                           \
      : "+" constraint(sums)                                                   \
      : constraint(unsigned_bytes), constraint(signed_bytes))

// Makes the compiler finish a sum here. Left alone, it regroups integer additions and runs out of registers.
#define QUERN_KEEP_IN_REGISTER(vector) asm("" : "+v"(vector))

// AMX. GCC's own intrinsics take no template argument for a register, and do not say which memory they read.
namespace quern::cpu {

inline void tile_configure(const void* shapes) { asm volatile("ldtilecfg (%0)" : : "r"(shapes) : "memory"); }
inline void tile_release() { asm volatile("tilerelease"); }

template <int Tile>
inline void tile_zero() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
}

template <int Tile>
inline void tile_load(const void* rows, int64_t stride) {
  asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(rows), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
inline void tile_store(void* rows, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(rows), "r"(stride), "i"(Tile) : "memory");
}

// Adds the product of A's signed bytes and B's, in which each word is four of a column.
template <int Sums, int A, int B, bool IsBSigned>
inline void tile_dot() {
  if constexpr (IsBSigned) {  // NOLINT(bugprone-branch-clone): it does not read the instructions
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  } else {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }
}

}  // namespace quern::cpu
