// Attention while generating. A block takes one token's queries of one KV head, and a stretch of its cells.
// Each warp takes 16 cells at a time, and keeps a softmax of its own until the end.
#include "backends/cuda/kernels/pages.cuh"
#include "backends/cuda/kernels/tensor_core.cuh"

namespace quern::cuda {
namespace {

constexpr int warps = 8;
constexpr int step_cells = 16;
constexpr int round_cells = warps * step_cells;
constexpr int most_splits = 32;
constexpr int most_cached_cells = 1024;  // more would not stay in the second-level cache until the next token

// Keys or values. Lane 4g + t has cells g and g + 8: of each 32 columns, those from 8t.
template <int Size>
struct Cells16 {
  uint4 parts[2][Size / 32];

  // Cells outside the range may hold anything, and become zeros.
  __device__ void load(const half* cells, int begin, int end, bool in_bytes) {
    if (__builtin_expect(in_bytes, false)) {
#pragma unroll
      for (int i = 0; i < Size / 16; ++i) {
        const int cell = threadIdx.x % 32 / 4 + i % 2 * 8;
        parts[i % 2][i / 2] =
            cell >= begin && cell < end ? widened(cells, cell, threadIdx.x % 4 + i / 2 * 4, Size) : uint4{};
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int cell = threadIdx.x % 32 / 4 + 8 * i;
      const auto* source = reinterpret_cast<const uint4*>(cells + cell * Size) + threadIdx.x % 4;
#pragma unroll
      for (int j = 0; j < Size / 32; ++j) parts[i][j] = cell >= begin && cell < end ? source[4 * j] : uint4{};
    }
  }
};

// Some cells' weighted values for one query, followed by the highest score and the total weight.
template <int Size>
struct Partial {
  Numbers<4> sums[Size / 4];
  float highest, total;
};

template <int Size>
class Softmax {
 public:
  // Of the 16 cells, those from `begin` to `end` count. `query` is this lane's part of head lane / 4's.
  __device__ void weigh(const uint4* query, const Cells16<Size>& keys, const Attention& job, int begin,
                        int end) {
    float scores[2][4] = {};
#pragma unroll
    for (int j = 0; j < Size / 32; ++j) {
      const uint4 q = query[4 * j];
      const uint32_t a[2][4] = {{q.x, 0, q.y, 0}, {q.z, 0, q.w, 0}};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        multiply_add(scores[i], a[0], keys.parts[i][j].x, keys.parts[i][j].y);
        multiply_add(scores[i], a[1], keys.parts[i][j].z, keys.parts[i][j].w);
      }
    }
    float own[] = {scores[0][0], scores[0][1], scores[1][0], scores[1][1]};
    make_scores(job, own);
    float top = highest_;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int cell = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      float& score = scores[i / 2][i % 2];
      score = cell >= begin && cell < end ? own[i] : -INFINITY;
      top = fmaxf(top, score);
    }
    top = across_quad(top, Max());
    const float fade = power_of_two(highest_ - top);
    highest_ = top;
    total_ *= fade;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float first = power_of_two(scores[i][0] - top);
      const float second = power_of_two(scores[i][1] - top);
      total_ += first + second;
      weights_[i] = rounded(first, second);
      const float own_fade = __shfl_sync(all_lanes, fade, threadIdx.x % 4 * 8 + 4 * i);
#pragma unroll
      for (auto& sums : sums_) sums[i] *= own_fade, sums[2 + i] *= own_fade;
    }
  }

  // The values' columns are the product's rows, and the heads its columns.
  __device__ void add(const Cells16<Size>& values) {
#pragma unroll
    for (int j = 0; j < Size / 32; ++j) {
      const uint4 low = values.parts[0][j];
      const uint4 high = values.parts[1][j];
      const uint32_t a[2][4] = {
          {transposed(low.x), transposed(low.y), transposed(high.x), transposed(high.y)},
          {transposed(low.z), transposed(low.w), transposed(high.z), transposed(high.w)}};
#pragma unroll
      for (int i = 0; i < 2; ++i) multiply_add(sums_[2 * j + i], a[i], weights_[0], weights_[1]);
    }
  }

  __device__ void store(Partial<Size>* partials, int heads) const {
    const int g = threadIdx.x % 32 / 4;
    const float total = across_quad(total_, Add());
    if (threadIdx.x % 4 == 0 && g < heads) partials[g].highest = highest_, partials[g].total = total;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int head = threadIdx.x % 4 * 2 + i;
      if (head >= heads) break;
      float* sums = partials[head].sums[0].at + g / 2 * 8 + g % 2;
#pragma unroll
      for (int word = 0; word < Size / 8; ++word)
        sums[word / 4 * 32 + word % 4 * 2] = sums_[word / 2][word % 2 * 2 + i];
    }
  }

 private:
  float sums_[Size / 16][4] = {};
  float highest_ = lowest_score;
  float total_ = 0;
  uint32_t weights_[2];
};

// Four columns of several partials of one query.
struct Merged {
  Numbers<4> sums{0};
  float highest = lowest_score;
  float total = 0;

  // Loads come first, so that they are all in flight together.
  template <int Count, int Size>
  __device__ void add(const Partial<Size>* partials, int stride, int count, int piece) {
    Numbers<4> parts[Count];
    float2 facts[Count];
    float top = highest;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const Partial<Size>& partial = partials[min(i, count - 1) * stride];
      parts[i] = partial.sums[piece];
      facts[i] = *reinterpret_cast<const float2*>(&partial.highest);
      top = fmaxf(top, facts[i].x);
    }
    const float fade = power_of_two(highest - top);
    sums = sums.times(fade), total *= fade, highest = top;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const float share = i < count ? power_of_two(facts[i].x - top) : 0;
      sums.add(parts[i], share);
      total += facts[i].y * share;
    }
  }
};

// A warp's cells, round by round. The copy engine fetches the next while these are weighed; without one they
// are read where they lie.
template <int Size, bool Bulk>
class CellStream {
 public:
  __device__ CellStream(uint8_t* room, Delivery* delivery, bool read_once, bool in_bytes)
      : room_(room), delivery_(delivery), policy_(cache_policy(read_once)), in_bytes_(in_bytes) {
    if (Bulk && threadIdx.x % 32 == 0) delivery->prepare(2), publish_shared();
    __syncwarp();
  }

  __device__ int step_halves() const { return halves_in_16_cells(Size, in_bytes_); }

  __device__ void ask_for(const half* keys) const {
    prefetch(keys, 2 * step_halves());
    prefetch(values_of(keys), 2 * step_halves());
  }

  __device__ void start(const half* keys) {
    keys_ = keys;
    if constexpr (!Bulk) return ask_for(keys);
    __syncwarp();
    if (threadIdx.x % 32 != 0) return;
    delivery_->start(room_, keys, 2 * step_halves(), policy_);
    delivery_->start(room_ + 2 * step_halves(), values_of(keys), 2 * step_halves(), policy_);
  }

  // Gives the keys and the values.
  __device__ std::pair<const half*, const half*> await() {
    if constexpr (!Bulk) return {keys_, values_of(keys_)};
    delivery_->await(parity_), parity_ ^= 1;
    const auto* keys = reinterpret_cast<const half*>(room_);
    return {keys, keys + step_halves()};
  }

 private:
  __device__ const half* values_of(const half* keys) const {
    return keys + page_tokens / step_cells * step_halves();
  }

  uint8_t* room_;
  Delivery* delivery_;
  uint64_t policy_;
  bool in_bytes_;
  const half* keys_;
  int parity_ = 0;
};

template <int Size, bool Bulk>
struct Shared {
  Delivery deliveries[warps];
  alignas(16) half queries[split_heads][Size + 32];  // neighbouring heads start in different banks
  // A warp's partials replace its cells.
  static constexpr int rooms_for_a_warp = split_heads * (Bulk ? 2 : 1);
  Partial<Size> rooms[warps][rooms_for_a_warp];
};

template <int Size, bool Bulk, bool Usual = false>
__global__ void __launch_bounds__(32 * warps, Size <= 128 ? 2 : 1)
    splits_kernel(const __grid_constant__ Attention given, Partial<Size>* partials, int* counters) {
  const Attention job = known<Usual>(given);
  extern __shared__ __align__(128) uint8_t bytes[];
  auto& shared = *reinterpret_cast<Shared<Size, Bulk>*>(bytes);
  const int group = job.heads / job.kv_heads;
  const int parts = (group + split_heads - 1) / split_heads;
  const int token = blockIdx.x / (parts * job.kv_heads);
  const int kv_head = blockIdx.x / parts % job.kv_heads;
  const int first_head = kv_head * group + blockIdx.x % parts * split_heads;
  const int heads = min(split_heads, (kv_head + 1) * group - first_head);
  if (!job.has_early_tables) await_inputs();

  // Merging costs more than a second round.
  const Sight sight(job, token);
  const int start = sight.begin / step_cells * step_cells;
  const int steps = (sight.end - start + step_cells - 1) / step_cells;
  const int share = max((steps + static_cast<int>(gridDim.y) - 1) / static_cast<int>(gridDim.y),
                        steps <= 2 * warps ? 2 * warps : warps);
  const int splits = max((steps + share - 1) / share, 1);
  if (blockIdx.y >= splits) return;
  const bool is_long = sight.end - start > most_cached_cells;
  if (is_long) release_next();
  const int end = min(start + (static_cast<int>(blockIdx.y) + 1) * share * step_cells, sight.end);
  int cell = start + (blockIdx.y * share + threadIdx.x / 32) * step_cells;
  const int lane = threadIdx.x % 32;
  auto* room = shared.rooms[threadIdx.x / 32];
  CellStream<Size, Bulk> stream(reinterpret_cast<uint8_t*>(room), &shared.deliveries[threadIdx.x / 32],
                                is_long, job.in_bytes);
  const auto page_at = [&](int first) { return first < end ? sight.page_of(job, first) : 0; };
  const auto keys_at = [&](int page, int first) {
    return keys_in(job, page, kv_head, Size) + first % page_tokens / step_cells * stream.step_halves();
  };
  const half* first_keys = keys_at(page_at(cell), cell);
  int next_page = page_at(cell + round_cells);
  // The newest cells may not be written yet, so none can be fetched further than the cache.
  if (Bulk && cell < end) stream.ask_for(first_keys);
  await_inputs();
  if (!is_long) release_next();

  if (cell < end) stream.start(first_keys);
  for (int i = threadIdx.x; i < heads * (Size / 4); i += 32 * warps) {
    const int head = i / (Size / 4);
    const int column = i % (Size / 4) * 4;
    store_halves(&shared.queries[head][column],
                 saturated(query_part<4, true>(job, token, first_head + head, column)));
  }
  __syncthreads();
  Softmax<Size> softmax;
  const auto* query = reinterpret_cast<const uint4*>(shared.queries[min(lane / 4, heads - 1)]) + lane % 4;
  for (; cell < end; cell += round_cells) {
    Cells16<Size> keys, values;
    const auto [key_cells, value_cells] = stream.await();
    keys.load(key_cells, sight.begin - cell, end - cell, job.in_bytes);
    // The largest heads leave no registers for both at once.
    if (Size <= most_tiled_head_size) values.load(value_cells, sight.begin - cell, end - cell, job.in_bytes);
    if (cell + round_cells < end) stream.start(keys_at(next_page, cell + round_cells));
    next_page = page_at(cell + 2 * round_cells);
    softmax.weigh(query, keys, job, sight.begin - cell, end - cell);
    if (Size > most_tiled_head_size) values.load(value_cells, sight.begin - cell, end - cell, job.in_bytes);
    softmax.add(values);
  }
  softmax.store(room, heads);
  __syncthreads();

  const auto give = [&](const Merged& merged, int head, int piece) {
    merged.sums.times(last_factor(job, first_head + head, merged.highest, merged.total))
        .put<true>(job.y + (int64_t{token} * job.heads + first_head + head) * job.head_size, 4 * piece,
                   job.head_size);
  };
  Partial<Size>* of_blocks = partials + blockIdx.x * gridDim.y * split_heads;
  for (int i = threadIdx.x; i < heads * (Size / 4); i += 32 * warps) {
    const int head = i / (Size / 4);
    const int piece = i % (Size / 4);
    Merged merged;
    merged.add<warps>(&shared.rooms[0][head], shared.rooms_for_a_warp, warps, piece);
    if (splits == 1) {
      give(merged, head, piece);
    } else {
      Partial<Size>& partial = of_blocks[blockIdx.y * split_heads + head];
      partial.sums[piece] = merged.sums;
      if (piece == 0) partial.highest = merged.highest, partial.total = merged.total;
    }
  }
  if (splits == 1 || !is_last_to_arrive(counters + blockIdx.x, splits)) return;
  for (int i = threadIdx.x; i < heads * (Size / 4); i += 32 * warps) {
    Merged merged;
    for (int first = 0; first < splits; first += 16)
      merged.add<16>(of_blocks + first * split_heads + i / (Size / 4), split_heads, splits - first,
                     i % (Size / 4));
    give(merged, i / (Size / 4), i % (Size / 4));
  }
}

}  // namespace

int64_t splits_shared_bytes(int head_size) {
  if (head_size > most_tiled_head_size) return sizeof(Shared<most_split_head_size, false>);
  int64_t bytes = 0;
  with_head_size(head_size, [&](auto size) { bytes = sizeof(Shared<size, false>); });
  return bytes;
}

void attend_in_splits(const Queue& queue, const Attention& job, float* partials, bool bulk) {
  const int group = job.heads / job.kv_heads;
  const int64_t blocks = job.tokens * job.kv_heads * blocks_for(group, split_heads);
  const int64_t splits =
      std::clamp<int64_t>(std::min(queue.multiprocessors, most_split_blocks) / blocks, 1, most_splits);
  if (job.head_size > most_tiled_head_size) {
    constexpr int size = most_split_head_size;
    return launch(queue, splits_kernel<size, false>, dim3(blocks, splits), 32 * warps,
                  sizeof(Shared<size, false>), job, reinterpret_cast<Partial<size>*>(partials),
                  queue.counters);
  }
  with_head_size(job.head_size, [&](auto size) {
    static_assert(attention_partial_bytes(size) == most_split_blocks * split_heads * sizeof(Partial<size>));
    const auto in_bulk =
        is_usual(job) ? splits_kernel<size, true, has_usual_kernel(size)> : splits_kernel<size, true>;
    launch(queue, bulk ? in_bulk : splits_kernel<size, false>, dim3(blocks, splits), 32 * warps,
           bulk ? sizeof(Shared<size, true>) : sizeof(Shared<size, false>), job,
           reinterpret_cast<Partial<size>*>(partials), queue.counters);
  });
}

}  // namespace quern::cuda
