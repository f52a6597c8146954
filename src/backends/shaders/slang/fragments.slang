// KHR cooperative matrices: F16 operands and F32 sums, in a size that the device offers. The host fixes the
// subgroups' size, and has them full.
#pragma once
#include "launch.slang"
using namespace linalg;

// A kernel's main() says this, and then F16 numbers need no rounding of ours.
#define ROUNDS_TO_NEAREST 1
#define ROUND_TO_NEAREST                            \
  spirv_asm {                                       \
    OpCapability RoundingModeRTE;                   \
    OpExecutionMode __entryPoint RoundingModeRTE 16 \
  }

static const int fragment_m = SIZE_M;
static const int fragment_n = SIZE_N;
static const int fragment_k = SIZE_K;

typealias Left = CoopMat<half, MemoryScope.Subgroup, fragment_m, fragment_k, CoopMatMatrixUse.MatrixA>;
typealias Right = CoopMat<half, MemoryScope.Subgroup, fragment_k, fragment_n, CoopMatMatrixUse.MatrixB>;
typealias Sums =
    CoopMat<float, MemoryScope.Subgroup, fragment_m, fragment_n, CoopMatMatrixUse.MatrixAccumulator>;

static const let by_rows = CoopMatMatrixLayout.RowMajor;
static const let by_columns = CoopMatMatrixLayout.ColumnMajor;

// Unrolled, the smallest matrices make so much code that drivers take minutes over it.
#if SIZE_K < 16
#define STEPS [loop]
#else
#define STEPS [unroll]
#endif

uint subgroup_index() {
  return spirv_asm {
    OpCapability GroupNonUniform;
  result:
    $$uint = OpLoad builtin(SubgroupId: uint)
  };
}

void meet_subgroup() { GroupMemoryBarrierWithWaveSync(); }
