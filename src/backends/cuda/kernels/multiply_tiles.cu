// Weights times many rows. A block takes eight tiles, and 32 or 128 tokens that pass through shared memory.
// Each warp unpacks its own tile into registers, so weights are never stored unpacked. Where that makes too
// few blocks, several share a sum.
#include "backends/cuda/kernels/field_unit.cuh"
#include "backends/cuda/kernels/finish.cuh"
#include "backends/cuda/kernels/weight_stream.cuh"

namespace quern::cuda {
namespace {

constexpr int warps = 8;
constexpr int width = warps * tile_rows;
constexpr int most_splits = 8;
constexpr int most_stages = 8;
constexpr int plain_stages = 3;
constexpr int run_units = 4;  // whole chunks of any format
constexpr int token_bytes = 2 * unit_columns;

struct Share {
  int blocks;  // for each tile of tokens
  int chunk_bytes;
  int chunk_units;
  int slots;
  int stages;
};

struct Job {
  Products products;
  Halves x;
  Share shares[Products::most];
  int units;  // for each split
  float* partials;
  int* counters;
};

// In shared memory, before the stages and the warps' rings.
struct alignas(1024) Signals {
  Delivery inputs[most_stages];
  unsigned readers[most_stages];
  Delivery weights[warps][Ring::most_slots];
};

// With few tokens a unit takes so little time that a stage needs several.
constexpr int stage_units(int tokens) { return tokens == Halves::few_rows ? run_units : 1; }

// The input, by the copy engine. The last warp to finish with a stage fills it again.
template <int Tokens>
class BulkInput {
 public:
  __device__ BulkInput(uint8_t* shared, int stages, int height)
      : signals_(reinterpret_cast<Signals*>(shared)),
        ring_(shared + sizeof(Signals)),
        stages_(stages),
        unit_bytes_((units_in_stage == 1 ? Tokens : height) * token_bytes) {
    if (threadIdx.x < stages) {
      signals_->inputs[threadIdx.x].prepare();
      signals_->readers[threadIdx.x] = 0;
      publish_shared();
    }
    __syncthreads();
  }

  __device__ void start(const uint8_t* x, int units) {
    x_ = x, units_ = units;
    if (threadIdx.x < stages_ && threadIdx.x * units_in_stage < units)
      fetch(threadIdx.x * units_in_stage, threadIdx.x);
  }

  // `place` is the unit's in its run. Lines past the tile's height are another unit's, and their sums unused.
  template <class Weights>
  __device__ void multiply(int unit, int place, const Weights& weights, float (&sums)[Tokens / 2]) {
    const bool opens = place % units_in_stage == 0;
    const uint64_t lines =
        in_swizzled_lines(ring_ + (turn_.slot * units_in_stage + place % units_in_stage) * unit_bytes_);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      await_products<1>();
      // By the second half, this warp's products of the last stage have ended.
      const int coming = unit + (stages_ - 1) * units_in_stage;
      const bool leaves = opens && half == 1 && threadIdx.x % 32 == 0 && unit > 0 && coming < units_;
      const unsigned gone = leaves ? atomicAdd(&signals_->readers[last_slot_], 1) : 0;
#pragma unroll
      for (int step = 0; step < 2; ++step) weights.decode(2 * half + step, a_[half][step]);
      if (opens && half == 0) signals_->inputs[turn_.slot].await(turn_.parity);
      begin_products();
#pragma unroll
      for (int step = 0; step < 2; ++step)
        start_multiply_add(sums, a_[half][step], lines + 2 * (2 * half + step));
      end_products();
      if (gone % warps == warps - 1) fetch(coming, last_slot_);
    }
    if ((place + 1) % units_in_stage != 0) return;
    last_slot_ = turn_.slot;
    turn_.advance(stages_);
  }

 private:
  static constexpr int units_in_stage = stage_units(Tokens);

  __device__ void fetch(int unit, int slot) {
    signals_->inputs[slot].start(ring_ + slot * units_in_stage * unit_bytes_,
                                 x_ + int64_t{unit} * unit_bytes_,
                                 min(units_in_stage, units_ - unit) * unit_bytes_, cache_policy(false));
  }

  Signals* signals_;
  uint8_t* ring_;
  int stages_, unit_bytes_;
  const uint8_t* x_;
  int units_;
  Turn turn_;
  int last_slot_ = 0;
  uint32_t a_[2][2][4];
};

// The same by all threads, on any GPU.
template <int Tokens>
class PlainInput {
 public:
  static constexpr int stage_bytes = Tokens * token_bytes;

  __device__ PlainInput(uint8_t* shared, int /*stages*/, int height)
      : ring_(shared), unit_bytes_(height * token_bytes) {}

  __device__ void start(const uint8_t* x, int units) {
    x_ = x, units_ = units;
    for (int unit = 0; unit + 1 < plain_stages; ++unit) fetch(unit);
  }

  template <class Weights>
  __device__ void multiply(int unit, int /*place*/, const Weights& weights, float (&sums)[Tokens / 2]) {
    await_copies<plain_stages - 2>();
    __syncthreads();
    fetch(unit + plain_stages - 1);
    const uint8_t* stage = ring_ + unit % plain_stages * stage_bytes + threadIdx.x % 8 * token_bytes;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t a[2][4];
#pragma unroll
      for (int step = 0; step < 2; ++step) weights.decode(2 * half + step, a[step]);
#pragma unroll
      for (int group = 0; group < Tokens / 8; ++group) {
        const uint4 b =
            load_matrices(stage + 1024 * group + ((4 * half + threadIdx.x % 32 / 8) ^ threadIdx.x % 8) * 16);
        multiply_add(&sums[4 * group], a[0], b.x, b.y);
        multiply_add(&sums[4 * group], a[1], b.z, b.w);
      }
    }
  }

 private:
  __device__ void fetch(int unit) {
#pragma unroll
    for (int at = 0; at < stage_bytes; at += 16 * 32 * warps) {
      if (unit < units_ && at + 16 * threadIdx.x < unit_bytes_) {
        start_copy(ring_ + unit % plain_stages * stage_bytes + at + 16 * threadIdx.x,
                   x_ + int64_t{unit} * unit_bytes_ + at + 16 * threadIdx.x);
      }
    }
    end_batch();
  }

  uint8_t* ring_;
  int unit_bytes_;
  const uint8_t* x_;
  int units_;
};

// Sums cross shared memory, so that they are ended and stored along their rows.
struct Sums {
  float* room;

  // The turn keeps a warp's stores in different banks.
  __device__ float& at(int token, int column) const {
    return room[token * width + (column ^ token / 2 % 4 * 8)];
  }
};

// True in the last of the blocks that share these sums, which is left with their totals.
__device__ bool merge_splits(const Job& job, const Sums& sums, int tokens, int most_tokens) {
  auto* partials =
      reinterpret_cast<Numbers<4>*>(job.partials) + blockIdx.x * gridDim.y * most_tokens * (width / 4);
  auto* own = reinterpret_cast<Numbers<4>*>(sums.room);
  const int count = tokens * (width / 4);
  for (int i = threadIdx.x; i < count; i += 32 * warps) partials[blockIdx.y * count + i] = own[i];
  if (!is_last_to_arrive(job.counters + blockIdx.x, gridDim.y)) return false;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += 32 * warps) {
    Numbers<4> parts[most_splits] = {};
#pragma unroll
    for (int split = 0; split < most_splits; ++split) {
      if (split < gridDim.y) parts[split] = partials[split * count + i];
    }
#pragma unroll
    for (int split = 1; split < most_splits; ++split) parts[0].add(parts[split]);
    own[i] = parts[0];
  }
  __syncthreads();
  return true;
}

// A thread ends `Count` columns of every few tokens. merge() says whether this block is the one to do so.
template <int Count, bool Sorted, class Merge>
__device__ void end_block(const Job& job, const Product& product, const Sums& sums, int64_t first_token,
                          int tokens, int first_column, Merge merge) {
  const bool gated = product.multiplier != nullptr;
  const int lanes = (gated ? width / 2 : width) / Count;  // for each token
  const int step = 32 * warps / lanes;
  const int offset = threadIdx.x % lanes * Count;
  const bool has_columns = first_column + offset < product.weight.rows;
  const auto* scales =
      reinterpret_cast<const float*>(static_cast<const uint8_t*>(job.x.data) + job.x.scales_offset());
  const Ending<Count, true> blank(first_column + offset, product.cells);
  constexpr int batch = 4;
  for (int start = 0; start < tokens; start += batch * step) {
    const int first = start + threadIdx.x / lanes;
    Ending<Count, true> endings[batch];
    float scale[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int64_t row = first_token + min(first + i * step, tokens - 1);
      endings[i] = blank;
      endings[i].fetch(product, row);
      scale[i] = scales[row];
    }
    if (start == 0 && !merge()) return;
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int token = first + i * step;
      if (token >= tokens || !has_columns) break;
      const auto at = [&](int column) {
        return reinterpret_cast<Numbers<Count>&>(sums.at(token, column)).times(scale[i]);
      };
      const int64_t row = Sorted ? job.products.order[first_token + token] : first_token + token;
      endings[i].store(product, row, at(offset), gated ? at(width / 2 + offset) : Numbers<Count>(1));
    }
  }
}

template <int Tokens, bool Warpgroups, Units Which>
__device__ __forceinline__ void multiply_block(const Job& job, uint8_t* shared) {
  using Input = std::conditional_t<Warpgroups, BulkInput<Tokens>, PlainInput<Tokens>>;
  // Few tokens are bound by the weights' stream, which an early start of later kernels would slow.
  if (Tokens != Halves::few_rows) release_next();
  // Blocks that run together share their weights.
  int64_t block = blockIdx.x;
  const int64_t token_tile = split_off(block, blocks_for(job.x.rows, Tokens));
  int index = 0;
  while (block >= job.shares[index].blocks) block -= job.shares[index++].blocks;
  const Product& product = job.products.each[index];
  const Matrix& weight = product.weight;
  const Share& share = job.shares[index];
  auto tokens = static_cast<int>(min(int64_t{Tokens}, job.x.rows - token_tile * Tokens));
  int64_t expert_start = 0;
  if (job.products.order != nullptr) {
    await_inputs();
    const int32_t* order = job.products.order + token_tile * Tokens;
    tokens = __syncthreads_count(threadIdx.x < Tokens && order[threadIdx.x] >= 0);
    if (tokens == 0) return;
    expert_start = job.products.experts[order[0]] * weight.bytes();
  }
  const int height = job.x.tile_height();
  const int first_unit = blockIdx.y * job.units;
  const int units = min(job.units, weight.units - first_unit);

  // In a gate, half of the warps take each matrix.
  const int tiles = product.multiplier != nullptr ? warps / 2 : warps;
  const int warp = __shfl_sync(all_lanes, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  const int lane = threadIdx.x % 32;
  const uint8_t* tile = (warp < tiles ? weight.data : product.multiplier) + expert_start +
                        min(block * tiles + warp % tiles, weight.tiles() - 1) * weight.tile_bytes;
  const int skipped = first_unit / share.chunk_units * share.chunk_bytes;
  const auto tile_bytes = static_cast<int>(weight.tile_bytes);
  WeightStream<Warpgroups> stream(
      {tile + skipped, (units + share.chunk_units - 1) / share.chunk_units, share.chunk_bytes, tile_bytes,
       tile_bytes - skipped},
      {shared + sizeof(Signals) + share.stages * stage_units(Tokens) * height * token_bytes +
           warp * share.slots * share.chunk_bytes,
       reinterpret_cast<Signals*>(shared)->weights[warp], share.slots, cache_policy(job.x.rows <= Tokens)});
  Input input(shared, share.stages, height);
  await_inputs();
  if (Tokens == Halves::few_rows) release_next();
  input.start(static_cast<const uint8_t*>(job.x.data) +
                  (token_tile * weight.units + first_unit) * height * token_bytes,
              units);

  float own[Tokens / 2] = {};
  with_unit<Which>(weight.format, [&]<class Weights>(std::type_identity<Weights>) QUERN_INLINE_LAMBDA {
    const uint8_t* chunk = nullptr;
    const auto multiply = [&](int unit, int place) {
      if (place % Weights::in_chunk == 0) chunk = stream.await();
      input.multiply(unit, place, Weights(weight, chunk, place % Weights::in_chunk, lane), own);
      if ((place + 1) % Weights::in_chunk == 0) stream.release();
    };
    // The assembler would wait for each product, in every format, if an unrolled run could end early or if
    // F16 weights loaded straight into its operands. It says so with the note C7511 or C7513.
    constexpr bool unrolled = Warpgroups && Weights::has_codes && Weights::is_small;
    int unit = 0;
    for (; unrolled && unit + run_units <= units; unit += run_units) {
#pragma unroll
      for (int place = 0; place < run_units; ++place) multiply(unit + place, place);
    }
    if constexpr (!unrolled || !Weights::has_whole_runs) {
#pragma unroll 1
      for (; unit < units; ++unit) multiply(unit, unit % run_units);
    }
    if constexpr (Warpgroups) await_products<0>();
    settle(own);
  });
  __syncthreads();
  const Sums sums = {reinterpret_cast<float*>(shared + (Warpgroups ? sizeof(Signals) : 0))};
#pragma unroll
  for (int i = 0; i < Tokens / 2; ++i)
    sums.at(i / 4 * 8 + lane % 4 * 2 + i % 2, warp * tile_rows + lane / 4 + i % 4 / 2 * 8) = own[i];
  const auto merge = [&] {
    __syncthreads();
    return gridDim.y == 1 ||
           merge_splits(job, sums, tokens, static_cast<int>(min(int64_t{Tokens}, job.x.rows)));
  };
  const auto first_column = static_cast<int>(block * tiles * tile_rows);
  const auto end = [&]<bool Sorted>(std::bool_constant<Sorted>) QUERN_INLINE_LAMBDA {
    if (weight.rows % 4 == 0) {
      end_block<4, Sorted>(job, product, sums, token_tile * Tokens, tokens, first_column, merge);
    } else {
      end_block<1, Sorted>(job, product, sums, token_tile * Tokens, tokens, first_column, merge);
    }
  };
  __builtin_expect(job.products.order == nullptr, true) ? end(std::false_type()) : end(std::true_type());
}

template <int Tokens, bool Warpgroups, Units Which>
__global__ void __launch_bounds__(32 * warps, 2) multiply_tiles_kernel(const __grid_constant__ Job job) {
  extern __shared__ __align__(1024) uint8_t shared[];
  if constexpr (!Warpgroups || is_hopper_code) multiply_block<Tokens, Warpgroups, Which>(job, shared);
}

template <Units Which>
auto tiles_kernel(bool few, bool warpgroups) {
  constexpr int fewer = Halves::few_rows, more = Halves::most_tile_rows;
  if (warpgroups)
    return few ? multiply_tiles_kernel<fewer, true, Which> : multiply_tiles_kernel<more, true, Which>;
  return few ? multiply_tiles_kernel<fewer, false, Which> : multiply_tiles_kernel<more, false, Which>;
}

// Its bounds tell the host which of the library's images the driver has picked.
__global__ void __launch_bounds__(is_hopper_code ? 64 : 32) marker() {}

int blocks_of(const Product& product) {
  return static_cast<int>(
      blocks_for(product.weight.tiles(), product.multiplier != nullptr ? warps / 2 : warps));
}

int64_t blocks_of(const Products& job, int tile = Halves::most_tile_rows) {
  int64_t blocks = 0;
  for (int index = 0; index < job.count; ++index) blocks += blocks_of(job.each[index]);
  return blocks * blocks_for(job.tokens, tile);
}

int possible_splits(const Products& job) {
  if (job.order != nullptr) return 1;
  return std::clamp(job.each[0].weight.units / (2 * run_units), 1, most_splits);
}

}  // namespace

bool has_warpgroup_code() {
  cudaFuncAttributes attributes = {};
  return cudaFuncGetAttributes(&attributes, marker) == cudaSuccess && attributes.maxThreadsPerBlock == 64;
}

int64_t partial_bytes(const Products& job, int multiprocessors) {
  if (possible_splits(job) == 1) return 0;
  return std::min<int64_t>(blocks_of(job) * possible_splits(job), 2 * multiprocessors) *
         std::min<int64_t>(job.tokens, Halves::most_tile_rows) * width * 4;
}

void multiply_tiles(const Queue& queue, const Products& products, const Halves& x, float* partials,
                    bool warpgroups) {
  const bool few = x.tile_height() <= Halves::few_rows;
  const int tokens = few ? Halves::few_rows : Halves::most_tile_rows;
  const int64_t blocks = blocks_of(products, x.tile);
  const int units = products.each[0].weight.units;
  const int filling = std::min((few ? 2 : 1) * queue.multiprocessors, most_split_blocks);
  const int64_t splits = std::clamp<int64_t>(filling / blocks, 1, possible_splits(products));
  Job job = {products, x,
             {},       static_cast<int>(blocks_for(units, splits * run_units) * run_units),
             partials, queue.counters};
  const dim3 grid(blocks, blocks_for(units, job.units));

  // Blocks that would each have a multiprocessor must not be put two on one.
  const bool alone = !few && grid.x * grid.y <= queue.multiprocessors;
  const int room = (alone ? 160 << 10 : half_of_shared_memory) - sizeof(Signals);
  const int stage_bytes = stage_units(tokens) * x.tile_height() * token_bytes;
  for (int index = 0; index < products.count; ++index) {
    const Format& format = *format::all[products.each[index].weight.format];
    Share& share =
        job.shares[index] = {blocks_of(products.each[index]), chunk_bytes(format), chunk_units(format), 2};
    const int slot_bytes = warps * share.chunk_bytes;
    share.stages = std::min((room - 2 * slot_bytes) / stage_bytes, few ? 3 : most_stages);
    if (warpgroups)
      share.slots = std::min((room - share.stages * stage_bytes) / slot_bytes, Ring::most_slots);
  }
  const auto kernel = (products.each[0].weight.plain() ? tiles_kernel<Units::plain>
                                                       : tiles_kernel<Units::fields_as_one>)(few, warpgroups);
  launch(queue, kernel, grid, 32 * warps, warpgroups ? room + sizeof(Signals) : tokens * width * 4, job);
}

}  // namespace quern::cuda
