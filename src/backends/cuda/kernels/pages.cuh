// Finding, turning and storing the cells of a cache.
#pragma once

#include "backends/cuda/kernels/numbers.cuh"

namespace quern::cuda {

constexpr float log2_e = 1.44269504F;
constexpr float lowest_score = -1e30F;  // finite, so that a query that sees nothing gets zeros

__device__ inline float power_of_two(float exponent) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
  return result;
}

// The cosine and sine for each pair of a head from `column` on. Pairs past the table's end stay.
template <int Count>
__device__ Numbers<Count> turns(const Rotations& rotations, int64_t token, int column) {
  Numbers<Count> found;
#pragma unroll
  for (int i = 0; i + 1 < Count; i += 2) {
    float2 turn = {1, 0};
    if (column + i < rotations.columns)
      turn = *reinterpret_cast<const float2*>(rotations.table + token * rotations.columns + column + i);
    found.at[i] = turn.x, found.at[i + 1] = turn.y;
  }
  return found;
}

template <int Count>
__device__ Numbers<Count> turned(const Numbers<Count>& x, const Numbers<Count>& turns) {
  Numbers<Count> y = x;
#pragma unroll
  for (int i = 0; i + 1 < Count; i += 2) {
    if (turns.at[i] == 1 && turns.at[i + 1] == 0) continue;  // so that an infinity spoils no neighbour
    y.at[i] = x.at[i] * turns.at[i] - x.at[i + 1] * turns.at[i + 1];
    y.at[i + 1] = x.at[i + 1] * turns.at[i] + x.at[i] * turns.at[i + 1];
  }
  return y;
}

template <int Count>
__device__ Numbers<Count> saturated(Numbers<Count> numbers) {
#pragma unroll
  for (float& x : numbers.at) x = fabsf(x) > 65504 ? copysignf(65504, x) : x;
  return numbers;
}

// Where a column of a head lies in the first cell of a page, in halves.
__device__ inline int place_in_page(const Cells& cells, int head, int column) {
  return (2 * head + cells.of_values) * page_tokens * padded_head_size(cells.head_size) + column;
}

template <int Count>
__device__ void store_cell(const Cells& cells, uint32_t slot, int place, const Numbers<Count>& x) {
  const int64_t line = int64_t{slot / page_tokens} * (2 * page_tokens * cells.heads) + slot % page_tokens;
  store_halves(static_cast<half*>(cells.cache) + line * padded_head_size(cells.head_size) + place,
               saturated(x));
}

// Some of a query's numbers, turned; zeros past the head's end.
template <int Count, bool Whole>
__device__ Numbers<Count> query_part(const Attention& job, int64_t token, int head, int column) {
  const float* query = job.queries + (token * job.heads + head) * job.head_size;
  return turned(Numbers<Count>::template of<Whole>(query, column, job.head_size),
                turns<Count>(job.rotations, token, column));
}

// What a token sees.
struct Sight {
  int64_t table_start;
  int begin, end;

  __device__ Sight(const Attention& job, int64_t token) {
    if (job.positions != nullptr) {
      table_start = job.table_starts[token];
      end = max(job.positions[token] + 1, 0);
    } else {
      const int64_t place = split_off(token, job.length);
      table_start = token * blocks_for(job.keys, page_tokens);
      end = static_cast<int>(job.causal ? place + 1 : job.keys);
    }
    begin = job.window > 0 && end > job.window ? end - static_cast<int>(job.window) : 0;
  }

  __device__ int page_of(const Attention& job, int cell) const {
    const int64_t entry = table_start + cell / page_tokens;
    return job.page_table != nullptr ? job.page_table[entry] : static_cast<int>(entry);
  }
};

// Its values follow them.
__device__ inline const half* keys_in(const Attention& job, int64_t page, int kv_head, int padded_size) {
  return static_cast<const half*>(job.cache) +
         (page * job.kv_heads + kv_head) *
             (2 * page_tokens / 16 * halves_in_16_cells(padded_size, job.in_bytes));
}

// Eight numbers of a cell in bytes, as halves. `cells` is the start of a run of 16, and the cell may lie in a
// later one.
__device__ inline uint4 widened(const half* cells, int cell, int piece, int padded_size) {
  const auto* codes =
      reinterpret_cast<const uint8_t*>(cells + cell / 16 * halves_in_16_cells(padded_size, true));
  const int first = cell % 16 * padded_size + 8 * piece;
  const uint2 bytes = *reinterpret_cast<const uint2*>(codes + first);
  const half2 scale = __float2half2_rn(reinterpret_cast<const float*>(codes + 16 * padded_size)[first / 32]);
  // A byte in the fraction of 1,024 is that much more.
  const auto pair = [&](uint32_t word, uint32_t which) {
    return bits_of(
        __hmul2(__hsub2(halves_of(__byte_perm(word, 0x64646464, which)), halves_of(0x64806480)), scale));
  };
  return {pair(bytes.x, 0x4140), pair(bytes.x, 0x4342), pair(bytes.y, 0x4140), pair(bytes.y, 0x4342)};
}

// A product as a score, in powers of two.
__device__ inline float capped_score(const Attention& job, float product) {
  const float ratio = product * __fdividef(job.scale, job.cap);
  const float square = ratio * ratio;
  const float tanh =
      square < 0.04F ? ratio + ratio * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)))
                     : 1 - __fdividef(2, 1 + power_of_two(fminf(2 * log2_e * ratio, 100)));
  return tanh * job.cap * log2_e;
}

template <int Count>
__device__ void make_scores(const Attention& job, float (&products)[Count]) {
  if (__builtin_expect(job.cap != 0, false)) {
#pragma unroll
    for (float& product : products) product = capped_score(job, product);
  } else {
#pragma unroll
    for (float& product : products) product *= job.scale * log2_e;
  }
}

// What a head's weighted values are multiplied by in the end.
__device__ inline float last_factor(const Attention& job, int head, float highest, float total) {
  if (total == 0) return 0;
  if (job.sinks != nullptr) total += power_of_two(fminf(job.sinks[head] * log2_e - highest, 100));
  return __fdividef(1, total);
}

// Most attention has no cap, sinks or bytes, and is a few percent faster in a kernel that knows so.
constexpr bool has_usual_kernel(int size) { return size == 64 || size == 128; }
inline bool is_usual(const Attention& job) { return job.cap == 0 && job.sinks == nullptr && !job.in_bytes; }
template <bool Usual>
__device__ __forceinline__ Attention known(Attention job) {
  if (Usual) job.cap = 0, job.sinks = nullptr, job.in_bytes = false;
  return job;
}

// Calls work() with a padded head size of up to most_tiled_head_size, as a constant.
template <class Work>
void with_head_size(int size, Work work) {
  switch (padded_head_size(size)) {
    case 32: return work(std::integral_constant<int, 32>());
    case 64: return work(std::integral_constant<int, 64>());
    case 96: return work(std::integral_constant<int, 96>());
    case 128: return work(std::integral_constant<int, 128>());
    default: return work(std::integral_constant<int, 256>());
  }
}

}  // namespace quern::cuda
