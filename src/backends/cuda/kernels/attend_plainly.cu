// Attention for any head size, and with relative positions. A warp takes one query: each lane scores one key,
// and then all share the values.
#include "backends/cuda/kernels/pages.cuh"

namespace quern::cuda {
namespace {

__global__ void __launch_bounds__(128) plain_kernel(const __grid_constant__ Attention job) {
  release_next();
  await_inputs();
  const int64_t row = blockIdx.x * int64_t{4} + threadIdx.x / 32;
  if (row >= job.tokens * job.heads) return;
  int64_t token = row;
  const auto head = static_cast<int>(split_off(token, job.heads));
  const int lane = threadIdx.x % 32;
  const int size = job.head_size;
  const int padded = padded_head_size(size);
  const Sight sight(job, token);
  float* y = job.y + row * size;
  for (int i = lane; i < size; i += 32) y[i] = 0;
  float highest = lowest_score;
  float total = 0;
  for (int first = sight.begin - sight.begin % 32; first < sight.end; first += 32) {
    const half* keys = keys_in(job, sight.page_of(job, first), head / (job.heads / job.kv_heads), padded) +
                       first % page_tokens / 16 * halves_in_16_cells(padded, job.in_bytes);
    const auto eight = [&](int cell, int piece) {
      return job.in_bytes ? widened(keys, cell, piece, padded)
                          : reinterpret_cast<const uint4*>(keys + cell * padded)[piece];
    };
    float score = -INFINITY;
    if (first + lane >= sight.begin && first + lane < sight.end) {
      score = 0;
      for (int column = 0; column < size; column += 8) {
        const Numbers<8> query = query_part<8, false>(job, token, head, column);
        const uint4 key = eight(lane, column / 8);
        const uint32_t pairs[] = {key.x, key.y, key.z, key.w};
#pragma unroll
        for (int i = 0; i < 4; ++i)
          score += query.at[2 * i] * __low2float(halves_of(pairs[i])) +
                   query.at[2 * i + 1] * __high2float(halves_of(pairs[i]));
      }
      if (job.position_keys != nullptr) {
        const float* key = job.position_keys +
                           ((job.length - 1 - token % job.length + first + lane) * job.heads + head) * size;
        for (int column = 0; column < size; column += 8) {
          const Numbers<8> query(job.position_queries + row * size, column, size);
          const Numbers<8> part(key, column, size);
#pragma unroll
          for (int i = 0; i < 8; ++i) score += query.at[i] * part.at[i];
        }
      }
      score = job.cap != 0 ? capped_score(job, score) : score * job.scale * log2_e;
    }
    const float top = fmaxf(highest, across_warp(score, Max()));
    const float fade = exp2f(highest - top);
    const float weight = exp2f(score - top);
    total = total * fade + across_warp(weight, Add());
    highest = top;
    for (int i = lane; i < padded; i += 32) {
      float sum = 0;
      for (int cell = max(sight.begin - first, 0); cell < min(sight.end - first, 32); ++cell) {
        half value;
        if (job.in_bytes) {
          const uint4 words = eight(page_tokens + cell, i / 8);
          const half2 pair = halves_of(i % 8 < 4   ? (i % 4 < 2 ? words.x : words.y)
                                       : i % 4 < 2 ? words.z
                                                   : words.w);
          value = i % 2 == 0 ? __low2half(pair) : __high2half(pair);
        } else {
          value = keys[(page_tokens + cell) * padded + i];
        }
        sum += __shfl_sync(all_lanes, weight, cell) * __half2float(value);
      }
      if (i < size) y[i] = y[i] * fade + sum;
    }
  }
  for (int i = lane; i < size; i += 32) y[i] *= last_factor(job, head, highest, total);
}

}  // namespace

void attend_plainly(const Queue& queue, const Attention& job) {
  launch(queue, plain_kernel, dim3(blocks_for(job.tokens * job.heads, 4)), 128, 0, job);
}

}  // namespace quern::cuda
