// Attention on NV cooperative matrix 2, whose reductions keep the softmax in registers.
static const uint tile_rows = SIZE_M;
static const uint block_keys = SIZE_N;
static const uint width = SIZE_K / 8;
#include "attention_blocks.slang"
using namespace linalg;

static const int rows = int(tile_rows);
static const int keys = int(block_keys);
static const int size = int(8 * width);
typealias Operands<let m : int, let n : int, let use : CoopMatMatrixUse> =
    CoopMat<half, MemoryScope.Workgroup, m, n, use>;
typealias Scores = CoopMat<float, MemoryScope.Workgroup, rows, keys, CoopMatMatrixUse.MatrixAccumulator>;
typealias Sums = CoopMat<float, MemoryScope.Workgroup, rows, size, CoopMatMatrixUse.MatrixAccumulator>;

// The first and last key of the block that each query sees.
groupshared int2 seen[most_queries];
groupshared float sinks[most_queries];

float first_highest(uint row, uint key, float zero) { return sinks[row]; }
float first_total(uint row, uint key, float zero) { return sinks[row] != unseen && key == 0 ? 1 : 0; }

float masked(uint row, uint key, float product) {
  return int(key) >= seen[row].x && int(key) <= seen[row].y ? score_of(product) : 2 * unseen;
}
float exponential(uint row, uint key, float x) { return quick_exp(x); }
float inverse(uint row, uint key, float total) { return inverse_of(total); }
float larger(float a, float b) { return max(a, b); }
float added(float a, float b) { return a + b; }

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let tile = Tile(group, tile_rows);
  tile.find_sights(thread);
  stage_queries(tile, thread);
  if (thread < tile_rows)
    sinks[thread] = tile.sink(thread);
  meet();
  let queries =
      Operands<rows, size, CoopMatMatrixUse.MatrixA>.Load<CoopMatMatrixLayout.RowMajor>(block, 0, line);
  var sums = Sums(0.0);
  var totals = Scores(0.0).MapElement(first_total);
  var highest = Scores(0.0).MapElement(first_highest);
  Range stretch = { 0, 0 };
  Sight all;
  while (tile.next_stretch(stretch, all, thread)) {
    for (int first = all.first & -keys; first <= all.last; first += keys) {
      meet();
      stage_block(tile, all, first, thread);
      if (thread < tile_rows)
        seen[thread] = stretch.has(thread) ? int2(sights[thread].first, sights[thread].last) - first : -1;
      meet();
      let key = Operands<size, keys, CoopMatMatrixUse.MatrixB>.Load<CoopMatMatrixLayout.ColumnMajor>(block, 0,
                                                                                                     line);
      let scores = coopMatMulAdd<float, false>(queries, key, Scores(0.0)).MapElement(masked);
      var higher = scores.ReduceRow<keys>(larger);
      [unroll]
      for (int i = 0; i < Scores.GetLength(); ++i) higher[i] = max(higher[i], highest[i]);
      let weights = (scores - higher).MapElement(exponential);
      let shrinks = (highest - higher).MapElement(exponential);
      highest = higher;
      totals = totals * shrinks + weights;
      let value = Operands<keys, size, CoopMatMatrixUse.MatrixB>.Load<CoopMatMatrixLayout.RowMajor>(
          block, first_value, line);
      sums = coopMatMulAdd<float, false>(Operands<rows, keys, CoopMatMatrixUse.MatrixA>(weights), value,
                                         sums * shrinks.ReduceRow<size>(larger));
    }
  }

  // The block has room for the results in F32.
  meet();
  (sums * totals.ReduceRow<size>(added).MapElement(inverse))
      .Store<CoopMatMatrixLayout.RowMajor>(block, 0, 2 * width + 1);
  meet();
  for (uint i = thread; i < tile_rows * 2 * width; i += threads)
    tile.store(i / (2 * width), i % (2 * width) * 4,
               asfloat(block[i / (2 * width) * (2 * width + 1) + i % (2 * width)]));
}
