// Weights times a few rows, which are a tensor core's eight columns. This is most of generating a token, so
// a block fetches weights before its input exists, and normalises and rounds that input itself.
//
// A block takes some whole tiles. Its warps each take a stretch of their chunks.
#include "backends/cuda/kernels/finish.cuh"
#include "backends/cuda/kernels/held_rows.cuh"
#include "backends/cuda/kernels/weight_stream.cuh"

namespace quern::cuda {
namespace {

constexpr int most_warps = 16;

// How a product is shared out.
struct Share {
  int blocks;
  int tiles;   // for each block, of each of a gate's matrices
  int chunks;  // of a tile
  int each;    // chunks for a warp
  int slots;
  int chunk_bytes;
};

struct Job {
  Products products;
  HeldRows x;
  Share shares[Products::most];
  int parts_offset, deliveries_offset, rings_offset;  // in shared memory, after the rows
};

// A lane's share of a tile's products with several rows, on tensor cores.
struct HalfSums {
  float sums[4] = {};

  template <class Weights>
  __device__ void add(const HeldRows& x, uint8_t* shared, const Matrix& matrix, const uint8_t* chunk,
                      int first_unit) {
    const int lane = threadIdx.x % 32;
    const auto* row =
        reinterpret_cast<const uint4*>(shared + min(lane / 4, x.rows - 1) * x.row_bytes()) + lane % 4 * 2;
    float fresh[2][4] = {};
#pragma unroll(Weights::is_small ? Weights::in_chunk : 1)
    for (int unit = 0; unit < Weights::in_chunk; ++unit) {
      if (!Weights::has_whole_runs && unit > 0 && first_unit + unit >= matrix.units) break;
      const Weights weights(matrix, chunk, unit, lane);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint4 b = row[8 * (first_unit + unit) + half];
        uint32_t a[2][4];
        weights.decode(2 * half, a[0]);
        multiply_add(fresh[0], a[0], b.x, b.y);
        weights.decode(2 * half + 1, a[1]);
        multiply_add(fresh[1], a[1], b.z, b.w);
      }
    }
    const float* scales = x.facts(shared)[first_unit / (span_columns / unit_columns)].scale + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += (fresh[0][i] + fresh[1][i]) * scales[i % 2];
  }

  __device__ void store(float* parts, int rows) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = threadIdx.x % 4 * 2 + i % 2;
      if (row < rows) parts[row * tile_rows + threadIdx.x % 32 / 4 + i / 2 * 8] = sums[i];
    }
  }
};

// The same with one row, in integers.
struct IntegerSums {
  float sums[2] = {};

  template <class Weights>
  __device__ void add(const HeldRows& x, uint8_t* shared, const Matrix& matrix, const uint8_t* chunk,
                      int first_unit) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int unit = 0; unit < Weights::in_chunk; ++unit) {
      if (!Weights::has_whole_runs && unit > 0 && first_unit + unit >= matrix.units) break;
      Weights(matrix, chunk, unit, lane).add_products(x.integers(shared, first_unit + unit, lane), sums);
    }
  }

  __device__ void store(float* parts, int /*rows*/) const {
    const float first = across_quad(sums[0], Add());
    const float second = across_quad(sums[1], Add());
    if (threadIdx.x % 4 < 2)
      parts[threadIdx.x % 32 / 4 + threadIdx.x % 2 * 8] = threadIdx.x % 2 == 0 ? first : second;
  }
};

template <bool Bulk, bool InIntegers, Units Which>
__device__ __forceinline__ void multiply_block(const Job& job, uint8_t* shared) {
  int block = blockIdx.x;
  int token = 0;  // of the first row
  int index = 0;
  if (job.products.experts != nullptr) token = block / job.shares[0].blocks, block %= job.shares[0].blocks;
  while (block >= job.shares[index].blocks) block -= job.shares[index++].blocks;
  const Product& product = job.products.each[index];
  const Matrix& weight = product.weight;
  const Share& share = job.shares[index];
  int64_t offset = block * share.tiles * weight.tile_bytes;
  const float* x = job.x.source.x;
  const int rows = InIntegers ? 1 : job.x.rows;
  if (job.products.experts != nullptr) {
    await_inputs();
    offset += job.products.experts[token] * weight.bytes();
    x += token / static_cast<int>(job.products.sharers) * weight.columns;
  }

  const int tiles = min(share.tiles, static_cast<int>(weight.tiles()) - block * share.tiles);
  const bool gated = product.multiplier != nullptr;
  const int warp = __shfl_sync(all_lanes, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  const int count = min(share.each, (gated ? 2 : 1) * tiles * share.chunks - warp * share.each);
  const int tile = warp * share.each / share.chunks;
  const int chunk = warp * share.each - tile * share.chunks;
  const auto tile_bytes = static_cast<int>(weight.tile_bytes);
  const uint8_t* first = weight.data + offset;
  const uint8_t* second = product.multiplier + offset;
  const uint8_t* start = tile < tiles ? first + tile * tile_bytes : second + (tile - tiles) * tile_bytes;
  WeightStream<Bulk> stream(
      {start + chunk * share.chunk_bytes, count, share.chunk_bytes, tile_bytes,
       tile_bytes - chunk * share.chunk_bytes, gated ? first + tiles * tile_bytes : nullptr, second},
      {shared + job.rings_offset + warp * share.slots * share.chunk_bytes,
       reinterpret_cast<Delivery*>(shared + job.deliveries_offset) + warp * Ring::most_slots, share.slots,
       cache_policy(true)});
  // A thread ends two results.
  const int own_tile = threadIdx.x / 8 % share.tiles;
  const int own_row = threadIdx.x / 8 / share.tiles;
  const int own_column = (block * share.tiles + own_tile) * tile_rows + threadIdx.x % 8 * 2;
  const bool has_results = own_row < rows && own_column < weight.rows;
  Ending<2, false> ending(own_column, product.cells);
  // A warp's sums for tile t are part t + warp, which no other warp and tile share. These are the first and
  // the number of those of the thread's tile, in each matrix, worked out while there is time.
  uint32_t own_parts[2];
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const uint32_t number = which * tiles + own_tile;
    const uint32_t first_warp = number * share.chunks / share.each;
    own_parts[which] = ((number + first_warp) * rows + own_row) << 8 |
                       (((number + 1) * share.chunks - 1) / share.each - first_warp + 1);
    asm volatile("" : "+r"(own_parts[which]));
  }
  if (has_results && product.epilogue.bias != nullptr) prefetch(product.epilogue.bias + own_column);
  for (const float* vector : {job.x.source.gain, job.x.source.bias}) {
    const int column = (blockIdx.x * blockDim.x + threadIdx.x) * 8;
    if (vector != nullptr && column < weight.columns) prefetch(vector + column);
  }
  await_inputs();
  release_next();

  job.x.fill<InIntegers>(x, shared);
  if (has_results) ending.fetch(product, token + own_row);
  __syncthreads();
  auto* parts = reinterpret_cast<float*>(shared + job.parts_offset);
  with_unit<Which>(weight.format, [&]<class Weights>(std::type_identity<Weights>) QUERN_INLINE_LAMBDA {
    if constexpr (!InIntegers || Weights::has_codes) {
      for (int left = count, at = chunk, part = tile + warp; left > 0; at = 0, ++part) {
        std::conditional_t<InIntegers, IntegerSums, HalfSums> sums;
        for (; at < share.chunks && left > 0; ++at, --left) {
          sums.template add<Weights>(job.x, shared, weight, stream.await(), at * Weights::in_chunk);
          stream.release();
        }
        sums.store(parts + part * rows * tile_rows, rows);
      }
    }
  });
  const float factor = has_results ? job.x.last_factor(shared, own_row) : 1;
  __syncthreads();

  if (!has_results) return;
  const auto total = [&](uint32_t which) {
    const auto* own = reinterpret_cast<const Numbers<2>*>(parts) + (which >> 8) * 8 + threadIdx.x % 8;
    Numbers<2> sum(0);
#pragma unroll
    for (int i = 0; i < most_warps; ++i) {
      if (i < (which & 255)) sum.add(own[i * rows * 8]);
    }
    return sum.times(factor);
  };
  ending.store(product, token + own_row, total(own_parts[0]), gated ? total(own_parts[1]) : Numbers<2>(1));
}

template <bool Bulk, bool InIntegers, Units Which>
__global__ void __launch_bounds__(32 * most_warps, 2) multiply_rows_kernel(const __grid_constant__ Job job) {
  extern __shared__ __align__(128) uint8_t shared[];
  if constexpr (!Bulk || is_hopper_code) multiply_block<Bulk, InIntegers, Which>(job, shared);
}

template <bool Bulk>
auto rows_kernel(bool integers, bool plain) {
  if (plain)
    return integers ? multiply_rows_kernel<Bulk, true, Units::plain>
                    : multiply_rows_kernel<Bulk, false, Units::plain>;
  return integers ? multiply_rows_kernel<Bulk, true, Units::fields>
                  : multiply_rows_kernel<Bulk, false, Units::fields_as_one>;
}

// The fewest tiles for each block that leave no block waiting for a multiprocessor.
int tiles_for_each_block(const Products& job, int64_t room, int most) {
  int tiles = 1;
  for (; tiles < most; ++tiles) {
    int64_t blocks = 0;
    for (int index = 0; index < job.count; ++index)
      blocks += blocks_for(job.each[index].weight.tiles(), tiles);
    if (blocks * (job.experts != nullptr ? job.tokens : 1) <= room) break;
  }
  return tiles;
}

}  // namespace

void multiply_rows(const Queue& queue, const Products& products, const Rows& x, bool bulk) {
  const auto columns = static_cast<int>(products.each[0].weight.columns);
  const int rows = products.experts != nullptr ? 1 : static_cast<int>(products.tokens);
  const bool integers =
      rows == 1 && std::all_of(products.each, products.each + products.count, [](const Product& product) {
        return format::all[product.weight.format]->quantised();
      });
  Job job = {products, {x, rows, columns, static_cast<int>(blocks_for(columns, span_columns))}};
  const int tiles =
      tiles_for_each_block(products, (bulk ? 1 : 2) * queue.multiprocessors, 4 * most_warps / rows);
  const int matrices = products.each[0].multiplier != nullptr ? 2 : 1;
  job.parts_offset = job.x.bytes(integers);
  job.deliveries_offset = job.parts_offset + (matrices * tiles + most_warps) * rows * tile_rows * 4;
  job.rings_offset =
      blocks_for(job.deliveries_offset + (bulk ? most_warps * Ring::most_slots * sizeof(Delivery) : 0), 128) *
      128;

  // Two blocks fit together, so that the next kernel's weights arrive while this one works.
  const int ring_room = half_of_shared_memory - job.rings_offset;
  int warps = std::clamp(std::max(rows * job.x.spans, (tiles * rows + 3) / 4), 1, most_warps);
  int ring_bytes = 0;
  int64_t blocks = 0;
  for (int index = 0; index < products.count; ++index) {
    const Matrix& weight = products.each[index].weight;
    Share& share = job.shares[index];
    share.blocks = static_cast<int>(blocks_for(weight.tiles(), tiles));
    share.tiles = tiles;
    share.chunk_bytes = chunk_bytes(*format::all[weight.format]);
    share.chunks = static_cast<int>(blocks_for(weight.tile_bytes, share.chunk_bytes));
    const int chunks = matrices * tiles * share.chunks;
    const int room = bulk ? ring_room / share.chunk_bytes : 2 * most_warps;
    share.each = static_cast<int>(blocks_for(chunks, std::min(most_warps, chunks <= room ? room : room / 2)));
    const auto streams = static_cast<int>(blocks_for(chunks, share.each));
    share.slots = std::min({share.each, room / streams, Ring::most_slots});
    warps = std::max(warps, streams);
    if (bulk) ring_bytes = std::max(ring_bytes, streams * share.slots * share.chunk_bytes);
    blocks += share.blocks;
  }
  const auto kernel =
      (bulk ? rows_kernel<true> : rows_kernel<false>)(integers, products.each[0].weight.plain());
  launch(queue, kernel, dim3(products.experts != nullptr ? blocks * products.tokens : blocks), 32 * warps,
         job.rings_offset + ring_bytes, job);
}

}  // namespace quern::cuda
