// Attention while reading a prompt. A block takes 64 queries of one KV head, from neighbouring tokens, and
// their pages pass through shared memory.
#include "backends/cuda/kernels/pages.cuh"
#include "backends/cuda/kernels/tensor_core.cuh"

namespace quern::cuda {
namespace {

constexpr int threads = 128;

// A page's keys or values in shared memory: panels of 64 columns, each in_swizzled_lines().
template <int Size>
struct Page {
  static constexpr int panels = (Size + 63) / 64;
  static constexpr int bytes = panels * page_tokens * 128;

  uint8_t* start;

  __device__ uint8_t* at(int cell, int piece) const {
    return start + piece / 8 * page_tokens * 128 + cell * 128 + (piece % 8 ^ cell % 8) * 16;
  }

  // Cells outside the range may hold anything, and become zeros.
  __device__ void fetch(const half* source, int begin, int end, bool in_bytes) const {
    if (__builtin_expect(in_bytes, false)) {
#pragma unroll 4
      for (unsigned piece = threadIdx.x; piece < page_tokens * Size / 8; piece += threads) {
        const int cell = piece / (Size / 8);
        *reinterpret_cast<uint4*>(at(cell, piece % (Size / 8))) =
            cell >= begin && cell < end ? widened(source, cell, piece % (Size / 8), Size) : uint4{};
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < page_tokens * Size / 8 / threads; ++i) {
      const unsigned piece = threadIdx.x + threads * i;
      const int cell = piece / (Size / 8);
      start_copy(at(cell, piece % (Size / 8)), source + 8 * piece, cell >= begin && cell < end);
    }
  }
};

// A warp's 16 queries, and their softmax so far. A lane has parts of two of them.
template <int Size, bool Warpgroups>
struct Queries {
  uint32_t values[Size / 16][4];
  float sums[Page<Size>::panels][32] = {};
  float highest[2] = {lowest_score, lowest_score};
  float total[2] = {};

  __device__ void flip(uint32_t bits) {
#pragma unroll
    for (int r = 0; r < Size / 4; ++r)
      asm volatile("xor.b32 %0, %0, %1;" : "+r"(values[r / 4][r % 4]) : "r"(bits));
  }

  // Of the page's cells, query i sees those from begin[i] to end[i].
  __device__ void attend(Page<Size> keys, Page<Size> page_values, const Attention& job, const int (&begin)[2],
                         const int (&end)[2]) {
    float scores[32] = {};
    score(keys, scores);
    make_scores(job, scores);
    if (max(begin[0], begin[1]) > 0 || min(end[0], end[1]) < page_tokens) {
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        const int cell = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
        if (cell < begin[i / 2 % 2] || cell >= end[i / 2 % 2]) scores[i] = -INFINITY;
      }
    }
    uint32_t weights[16];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float top = highest[row];
#pragma unroll
      for (int i = 2 * row; i < 32; i += 4) top = fmaxf(top, fmaxf(scores[i], scores[i + 1]));
      top = across_quad(top, Max());
      const float fade = power_of_two(highest[row] - top);
      highest[row] = top;
      total[row] *= fade;
#pragma unroll
      for (int i = 2 * row; i < Size / 2; i += 4)
        sums[i / 32][i % 32] *= fade, sums[i / 32][i % 32 + 1] *= fade;
#pragma unroll
      for (int i = 2 * row; i < 32; i += 4) {
        const float first = power_of_two(scores[i] - top);
        const float second = power_of_two(scores[i + 1] - top);
        total[row] += first + second;
        weights[i / 2] = rounded(first, second);
      }
    }
    add(page_values, weights);
  }

 private:
  __device__ void score(Page<Size> keys, float (&scores)[32]) const {
    if constexpr (Warpgroups) {
      settle(scores);
      begin_products();
#pragma unroll
      for (int step = 0; step < Size / 16; ++step)
        start_multiply_add(scores, values[step], in_swizzled_lines(keys.at(0, 2 * step)));
      end_products();
      await_products<0>();
      settle(scores);
    } else {
      const int lane = threadIdx.x % 32;
#pragma unroll
      for (int step = 0; step < Size / 32; ++step) {
#pragma unroll
        for (int group = 0; group < page_tokens / 8; ++group) {
          const uint4 b = load_matrices(keys.at(8 * group + lane % 8, 4 * step + lane / 8));
          multiply_add(&scores[4 * group], values[2 * step], b.x, b.y);
          multiply_add(&scores[4 * group], values[2 * step + 1], b.z, b.w);
        }
      }
    }
  }

  __device__ void add(Page<Size> page, const uint32_t (&weights)[16]) {
    if constexpr (Warpgroups) {
#pragma unroll
      for (auto& panel : sums) settle(panel);
      begin_products();
#pragma unroll
      for (int i = 0; i < 4 * page.panels; ++i) {
        start_multiply_add<true>(sums[i % page.panels], &weights[i / page.panels * 4],
                                 in_swizzled_lines(page.at(i / page.panels * 16, i % page.panels * 8)));
      }
      end_products();
      await_products<0>();
#pragma unroll
      for (auto& panel : sums) settle(panel);
    } else {
      const int lane = threadIdx.x % 32;
#pragma unroll
      for (int step = 0; step < page_tokens / 16; ++step) {
#pragma unroll
        for (int group = 0; group < Size / 16; ++group) {
          const uint4 b = load_matrices<true>(page.at(16 * step + lane % 16, 2 * group + lane / 16));
          multiply_add(&sums[group / 4][group % 4 * 8], &weights[4 * step], b.x, b.y);
          multiply_add(&sums[group / 4][group % 4 * 8 + 4], &weights[4 * step], b.z, b.w);
        }
      }
    }
  }
};

// All that the tokens from `start` see, up to the first of another sequence. Returns that token.
__device__ int64_t widen(const Attention& job, int64_t start, int64_t end, Sight& all) {
  for (int64_t first = start; first < end; first += 32) {
    const int lane = threadIdx.x % 32;
    const Sight own(job, min(first + lane, end - 1));
    const unsigned strangers = __ballot_sync(all_lanes, own.table_start != all.table_start);
    const int count = strangers == 0 ? 32 : __ffs(strangers) - 1;
    all.begin = across_warp(lane < count ? min(own.begin, all.begin) : all.begin,
                            [](int a, int b) { return min(a, b); });
    all.end =
        across_warp(lane < count ? max(own.end, all.end) : all.end, [](int a, int b) { return max(a, b); });
    if (count < 32) return first + count;
  }
  return end;
}

constexpr int buffers_for(int size) { return size <= 128 ? 2 : 1; }  // within sm_75's 64 KiB

template <int Size, bool Warpgroups>
__device__ __forceinline__ void attend_block(const Attention& job, uint8_t* shared) {
  constexpr int buffers = buffers_for(Size);
  const int group = job.heads / job.kv_heads;
  const int tile_tokens = most_tiled_group / group;
  const int kv_head = blockIdx.x % job.kv_heads;
  const int64_t first_token =
      int64_t{(gridDim.x - 1 - blockIdx.x) / job.kv_heads} * tile_tokens;  // later tokens take longer
  const int64_t end_token = min(first_token + tile_tokens, job.tokens);
  const int lane = threadIdx.x % 32;
  const int first_row = threadIdx.x / 32 * 16 + lane / 4;
  const auto token_of = [&](int i) { return first_token + (first_row + 8 * i) / group; };
  const auto head_of = [&](int i) { return kv_head * group + (first_row + 8 * i) % group; };

  Queries<Size, Warpgroups> queries;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int64_t token = min(token_of(i), end_token - 1);
    const float* query = job.queries + (token * job.heads + head_of(i)) * job.head_size;
    Numbers<2> pairs[Size / 8], angles[Size / 8];
#pragma unroll
    for (int r = 0; r < Size / 8; ++r) {
      pairs[r] = Numbers<2>::of<true>(query, 8 * r + lane % 4 * 2, job.head_size);
      angles[r] = turns<2>(job.rotations, token, 8 * r + lane % 4 * 2);
    }
#pragma unroll
    for (int r = 0; r < Size / 8; ++r) {
      const Numbers<2> pair = saturated(turned(pairs[r], angles[r]));
      queries.values[r / 2][r % 2 * 2 + i] = rounded(pair.at[0], pair.at[1]);
    }
  }
  const auto keys_page = [&](int number) {
    return Page<Size>{shared + number % buffers * 2 * Page<Size>::bytes};
  };
  const auto values_page = [&](int number) {
    return Page<Size>{keys_page(number).start + Page<Size>::bytes};
  };
  // Each turn takes the neighbouring tokens of one sequence.
  for (int64_t start = first_token, stop = 0; start < end_token; start = stop) {
    Sight all(job, start);
    stop = widen(job, start, end_token, all);
    const int first_page = all.begin / page_tokens;
    const int end_page = (all.end + page_tokens - 1) / page_tokens;
    int begin[2] = {};
    int end[2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (token_of(i) < start || token_of(i) >= stop) continue;
      const Sight own(job, token_of(i));
      begin[i] = own.begin - first_page * page_tokens;
      end[i] = own.end - first_page * page_tokens;
    }
    int page = first_page < end_page ? all.page_of(job, all.begin) : 0;
    const auto fetch = [&](int number) {
      if (number >= end_page) return;
      const half* keys = keys_in(job, page, kv_head, Size);
      const int first = number * page_tokens;
      if (number + 1 < end_page) page = all.page_of(job, first + page_tokens);
      keys_page(number).fetch(keys, all.begin - first, all.end - first, job.in_bytes);
      values_page(number).fetch(keys + page_tokens / 16 * halves_in_16_cells(Size, job.in_bytes),
                                all.begin - first, all.end - first, job.in_bytes);
      end_batch();
    };
    __syncthreads();
    fetch(first_page);
    for (int number = first_page; number < end_page; ++number) {
      await_copies<0>();
      if constexpr (Warpgroups) publish_shared();
      __syncthreads();
      if constexpr (buffers == 2) fetch(number + 1);
      // CUDA 13.0's assembler reuses the registers of a warpgroup's A operand if the loop never changes it.
      if constexpr (Warpgroups) queries.flip(job.heads >> 31);
      queries.attend(keys_page(number), values_page(number), job, begin, end);
      if constexpr (buffers == 1) __syncthreads(), fetch(number + 1);
#pragma unroll
      for (int i = 0; i < 2; ++i) begin[i] -= page_tokens, end[i] -= page_tokens;
    }
  }

#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float total = across_quad(queries.total[i], Add());
    if (token_of(i) >= end_token) continue;
    float* y = job.y + (token_of(i) * job.heads + head_of(i)) * job.head_size;
    const float factor = last_factor(job, head_of(i), queries.highest[i], total);
#pragma unroll
    for (int r = 0; r < Size / 8; ++r) {
      Numbers<2> pair;
      pair.at[0] = queries.sums[r / 8][r % 8 * 4 + 2 * i],
      pair.at[1] = queries.sums[r / 8][r % 8 * 4 + 2 * i + 1];
      pair.times(factor).put<true>(y, 8 * r + lane % 4 * 2, job.head_size);
    }
  }
}

template <int Size, bool Warpgroups, bool Usual = false>
__global__ void __launch_bounds__(threads) tiles_kernel(const __grid_constant__ Attention job) {
  extern __shared__ __align__(1024) uint8_t shared[];
  release_next();
  await_inputs();
  if constexpr (!Warpgroups || is_hopper_code) attend_block<Size, Warpgroups>(known<Usual>(job), shared);
}

}  // namespace

void attend_in_tiles(const Queue& queue, const Attention& job, bool warpgroups) {
  const int64_t blocks = blocks_for(job.tokens, most_tiled_group / (job.heads / job.kv_heads)) * job.kv_heads;
  with_head_size(job.head_size, [&](auto size) {
    const auto on_hopper =
        is_usual(job) ? tiles_kernel<size, true, has_usual_kernel(size)> : tiles_kernel<size, true>;
    launch(queue, warpgroups ? on_hopper : tiles_kernel<size, false>, dim3(blocks), threads,
           buffers_for(size) * 2 * Page<size>::bytes, job);
  });
}

}  // namespace quern::cuda
