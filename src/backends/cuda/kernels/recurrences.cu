// Ops whose tokens pass a state along. A thread keeps its own part of the state in registers and takes every
// token in order, so no two threads meet in memory.
#include "backends/cuda/kernels/finish.cuh"

namespace quern::cuda {
namespace {

constexpr int unloaded = INT_MIN;

// Stores what is `held` when the token does not go on with it in that slot, and then loads what the token
// needs.
template <class Store, class Load>
__device__ void switch_slots(int& held, int source, int target, Store store, Load load) {
  if (held != unloaded && (source != held || target != held)) store(held);
  if (held == unloaded || source != held) load(source);
  held = target;
}

__global__ void __launch_bounds__(64)
    causal_conv_kernel(const Recurrence job, const float* filter, int taps, int channels, bool silu) {
  release_next();
  await_inputs();
  const int channel = blockIdx.x * blockDim.x + threadIdx.x;
  if (channel >= channels) return;
  // Fewer taps are the last of these.
  const int unused = most_causal_taps - taps;
  float weights[most_causal_taps], past[most_causal_taps] = {};
#pragma unroll
  for (int i = 0; i < most_causal_taps; ++i)
    weights[i] = i < unused ? 0 : filter[(i - unused) * channels + channel];
  const auto place = [&](int64_t slot, int i) {
    return job.state + (slot * (taps - 1) + i - 1 - unused) * channels + channel;
  };
  const auto store = [&](int slot) {
#pragma unroll
    for (int i = 1; i < most_causal_taps; ++i) {
      if (i > unused) *place(slot, i) = past[i];
    }
  };
  const auto load = [&](int slot) {
#pragma unroll
    for (int i = 1; i < most_causal_taps; ++i) past[i] = i > unused && slot >= 0 ? *place(slot, i) : 0;
  };
  constexpr int batch = 16;
  int held = unloaded;
  for (int first = 0; first < job.tokens; first += batch) {
    float x[batch];
    int sources[batch], targets[batch];
#pragma unroll
    for (int j = 0; j < batch; ++j) {
      const int64_t token = min(first + j, job.tokens - 1);
      x[j] = job.x[token * channels + channel], sources[j] = job.sources[token],
      targets[j] = job.targets[token];
    }
#pragma unroll
    for (int j = 0; j < batch; ++j) {
      if (first + j >= job.tokens) break;
      switch_slots(held, sources[j], targets[j], store, load);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < most_causal_taps; ++i) {
        past[i] = i + 1 < most_causal_taps ? past[i + 1] : x[j];
        if (i >= unused) sum += past[i] * weights[i];
      }
      job.y[int64_t{first + j} * channels + channel] = silu ? gated(sum, sum) : sum;
    }
  }
  store(held);
}

// Eight lanes share a column of a head's state. A lane has four of each 32 rows.
constexpr int sharers = 8;
constexpr int runs = most_delta_key_size / (4 * sharers);
constexpr int delta_threads = 128;

struct Token {
  Numbers<4> query[runs], key[runs];
  float value, rate, strength;
  int source, target;
};

// The key size of `Whole` heads, and the length of their rows, are multiples of four.
template <bool Whole>
__global__ void __launch_bounds__(delta_threads) gated_delta_kernel(const __grid_constant__ GatedDelta job) {
  release_next();
  await_inputs();
  const int head = blockIdx.y;
  const int own = (blockIdx.x * delta_threads + threadIdx.x) / sharers;
  const int column = min(own, job.value_size - 1);  // spare lanes take part in the sums
  const int first_row = threadIdx.x % sharers * 4;
  const int first_key = job.key_heads * job.key_size;
  const int width = 2 * first_key + job.heads * job.value_size;
  const float scale = job.scales[head];

  const auto fetch = [&](int64_t token) {
    const float* x = job.x + token * width;
    const float* query = x + head % job.key_heads * job.key_size;
    Token found;
#pragma unroll
    for (int i = 0; i < runs; ++i) {
      found.query[i] = Numbers<4>::of<Whole>(query, first_row + 32 * i, job.key_size);
      found.key[i] = Numbers<4>::of<Whole>(query + first_key, first_row + 32 * i, job.key_size);
    }
    found.value = x[2 * first_key + head * job.value_size + column];
    found.rate = job.rates[token * job.heads + head],
    found.strength = job.strengths[token * job.heads + head];
    found.source = job.sources[token], found.target = job.targets[token];
    return found;
  };
  Numbers<4> memory[runs];
  const auto place = [&](int64_t slot) {
    return job.state + ((slot * job.heads + head) * job.value_size + column) * job.key_size;
  };
  const auto store = [&](int slot) {
#pragma unroll
    for (int i = 0; i < runs; ++i)
      memory[i].put<Whole>(place(slot), first_row + 32 * i, own == column ? job.key_size : 0);
  };
  const auto load = [&](int slot) {
#pragma unroll
    for (int i = 0; i < runs; ++i)
      memory[i] = Numbers<4>::of<Whole>(place(slot), first_row + 32 * i,
                                        slot >= 0 && own == column ? job.key_size : 0);
  };

  int held = unloaded;
  Token next = fetch(0);
  for (int token = 0; token < job.tokens; ++token) {
    const Token now = next;
    next = fetch(min(token + 1, job.tokens - 1));
    switch_slots(held, now.source, now.target, store, load);
    // The result follows from sums over the old state, so the lanes meet once.
    float recalled = 0, read = 0, keys = 0, queries = 0, both = 0;
#pragma unroll
    for (int i = 0; i < 4 * runs; ++i) {
      const float k = now.key[i / 4].at[i % 4], q = now.query[i / 4].at[i % 4], s = memory[i / 4].at[i % 4];
      recalled += s * k, read += s * q, keys += k * k, queries += q * q, both += k * q;
    }
#pragma unroll
    for (int distance = 1; distance < sharers; distance *= 2) {
      for (float* sum : {&recalled, &read, &keys, &queries, &both})
        *sum += __shfl_xor_sync(all_lanes, *sum, distance);
    }
    const float decay = expf(scale * (fmaxf(now.rate, 0) + log1pf(expf(-fabsf(now.rate)))));
    const float key_factor = rsqrtf(keys + job.epsilon);
    const float change = (now.value - decay * key_factor * recalled) * now.strength * key_factor;
#pragma unroll
    for (int i = 0; i < runs; ++i) memory[i] = memory[i].times(decay), memory[i].add(now.key[i], change);
    if (own == column && first_row == 0) {
      job.y[(int64_t{token} * job.heads + head) * job.value_size + column] =
          (decay * read + both * change) * rsqrtf((queries + job.epsilon) * static_cast<float>(job.key_size));
    }
  }
  store(held);
}

}  // namespace

void causal_conv(const Queue& queue, const Recurrence& job, const float* filter, int taps, int channels,
                 bool silu) {
  launch(queue, causal_conv_kernel, dim3(blocks_for(channels, 64)), 64, 0, job, filter, taps, channels, silu);
}

void gated_delta(const Queue& queue, const GatedDelta& job) {
  const bool whole = job.key_size % 4 == 0 && job.heads * job.value_size % 4 == 0;
  launch(queue, whole ? gated_delta_kernel<true> : gated_delta_kernel<false>,
         dim3(blocks_for(job.value_size * sharers, delta_threads), job.heads), delta_threads, 0, job);
}

}  // namespace quern::cuda
