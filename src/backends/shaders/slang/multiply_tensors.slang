// Many tokens times a weight, both in F16, on NV cooperative matrix 2: the driver arranges the loads.
#include "product.slang"
using namespace linalg;

static const int tile_tokens = SIZE_M;
static const int tile_rows = SIZE_N;
static const int depth = SIZE_K;
[[vk::constant_id(11)]]
const bool whole = true;  // no tile passes an edge
[[vk::constant_id(12)]]
const uint unrolled = 4;
JOB(Product);
[[vk::binding(0)]]
StructuredBuffer<half> halves_0;
[[vk::binding(2)]]
StructuredBuffer<half> halves_2;

typealias Left = CoopMat<half, MemoryScope.Workgroup, tile_tokens, depth, CoopMatMatrixUse.MatrixA>;
typealias Right = CoopMat<half, MemoryScope.Workgroup, depth, tile_rows, CoopMatMatrixUse.MatrixB>;
typealias Sums =
    CoopMat<float, MemoryScope.Workgroup, tile_tokens, tile_rows, CoopMatMatrixUse.MatrixAccumulator>;

static const uint endings_at_once = 4;
static const uint band_tokens = endings_at_once * 128 * 4 / tile_rows;
groupshared float band[band_tokens * tile_rows];

float4 four_sums(uint token, uint run) {
  let i = token * tile_rows + 4 * run;
  return float4(band[i], band[i + 1], band[i + 2], band[i + 3]);
}
#include "band.slang"

Sums multiply<let edge : CoopMatClampMode>(uint2 corner) {
  // The masks tell the compiler that loads can be 16 bytes wide.
  let columns = job.units() * 32;
  let x_stride = 2 * half_row_words(job.columns) & ~7;
  let x_start = 2 * job.x.origin + corner.x * x_stride & ~7;
  let weight_start = 2 * job.weight.origin + (corner.y - job.rows.first) * columns & ~7;
  let x_layout = TensorLayout<2, edge>().Dimension(job.tokens.end() - corner.x, columns).Stride(x_stride, 1);
  let weight_layout =
      TensorLayout<2, edge>().Dimension(job.rows.end() - corner.y, columns).Stride(columns, 1);
  let transposed = TensorView<2, false, 1, 0>();
  var sums = Sums(0.0);
  [loop]
  for (uint first = 0; first < columns; first += unrolled * depth) {
    [unroll]
    for (uint i = 0; i < unrolled; ++i) {
      let column = first + i * depth & ~7;
      let x = Left.Load(halves_2, x_start, x_layout.Slice(0, tile_tokens, column, depth));
      let weights =
          Right.Load(halves_0, weight_start, weight_layout.Slice(0, tile_rows, column, depth), transposed);
      sums = coopMatMulAdd<float, false>(x, weights, sums);
    }
  }
  return sums;
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let corner = job.corner(group, tile_tokens, tile_rows);
  Sums sums;
  if (whole)
    sums = multiply<CoopMatClampMode.Undefined>(corner);
  else
    sums = multiply<CoopMatClampMode.Constant>(corner);

  // A store drops what falls outside its tensor, so each of these keeps one band.
  let layout = TensorLayout<2, CoopMatClampMode.Constant>().Dimension(band_tokens, tile_rows);
  [loop]
  for (uint first = 0; first < tile_tokens; first += band_tokens) {
    let slice = layout.Slice(-first, tile_tokens, 0, tile_rows);
    spirv_asm { OpCooperativeMatrixStoreTensorNV & band[0] $sums $slice None None };
    meet();
    finish_band(corner + uint2(first, 0), band_tokens, tile_rows / 4, thread, threads);
    meet();
  }
}
