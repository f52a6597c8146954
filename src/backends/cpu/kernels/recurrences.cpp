// Ops whose tokens pass a state along.
#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/math.h"

namespace quern::cpu {
namespace {

// The tokens from `first` that each go on where the last left off, in one slot.
Range run_from(const Recurrence& job, int64_t first, int64_t most) {
  int64_t end = first + 1;
  while (end < std::min(job.tokens, first + most) && job.sources[end] == job.targets[first] &&
         job.targets[end] == job.targets[first])
    ++end;
  return {first, end};
}

// A block of the state stays in the first-level cache for this many tokens.
constexpr int64_t delta_chunk = 16;
constexpr int delta_vectors = 2;
constexpr int delta_width = delta_vectors * lanes;
static_assert(delta_columns % delta_width == 0);

void scale_to_unit(const float* x, int64_t size, float epsilon, float* target) {
  F32 squares = {};
  for (int64_t i = 0; i < size; i += lanes)
    squares = fma(load_some(x + i, size - i), load_some(x + i, size - i), squares);
  const float factor = 1 / std::sqrt(sum_of_lanes(squares)[0] + epsilon);
  for (int64_t i = 0; i < size; i += lanes)
    store_some(target + i, size - i, load_some(x + i, size - i) * factor);
}

// One pass over the block for each token changes it, reads it with the query, and with the next token's key.
void advance_block(const GatedDelta& job, int64_t head, int64_t column, Range tokens, const float* units,
                   const float* decays, float* __restrict state) {
  const ir::GatedDelta::Heads heads = job.heads;
  const int64_t size = heads.key_size;
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  F32 recalled[delta_vectors] = {};
  for (int64_t row = 0; row < size; ++row) {
    QUERN_UNROLL
    for (int v = 0; v < delta_vectors; ++v)
      recalled[v] = fma(load(state + row * delta_width + v * lanes), splat(units[size + row]), recalled[v]);
  }
  for (int64_t token = tokens.begin; token < tokens.end; ++token, units += 2 * size) {
    const int64_t own = token * heads.count + head;
    const float* values =
        job.x + token * heads.width() + heads.first_value() + head * heads.value_size + column;
    const float* next_key = units + (token + 1 < tokens.end ? 3 : 1) * size;
    const F32 decay = splat(*decays++);
    F32 changes[delta_vectors];
    F32 results[delta_vectors] = {};
    QUERN_UNROLL
    for (int v = 0; v < delta_vectors; ++v) {
      const F32 value = load_some(values + v * lanes, heads.value_size - column - v * lanes);
      changes[v] = (value - decay * recalled[v]) * job.strengths[own];
      recalled[v] = F32{};
    }
    for (int64_t row = 0; row < size; ++row) {
      QUERN_UNROLL
      for (int v = 0; v < delta_vectors; ++v) {
        float* place = state + row * delta_width + v * lanes;
        const F32 memory = fma(splat(units[size + row]), changes[v], load(place) * decay);
        store(place, memory);
        results[v] = fma(memory, splat(units[row]), results[v]);
        recalled[v] = fma(memory, splat(next_key[row]), recalled[v]);
      }
    }
    QUERN_UNROLL
    for (int v = 0; v < delta_vectors; ++v) {
      store_some(job.y + own * heads.value_size + column + v * lanes, heads.value_size - column - v * lanes,
                 results[v] * scale);
    }
  }
}

}  // namespace

void causal_conv(const Recurrence& job, const float* filter, int64_t taps, int64_t width, bool silu,
                 Range channels) {
  const int64_t count = channels.end - channels.begin;
  for (Range run; run.end < job.tokens;) {
    run = run_from(job, run.end, job.tokens);
    const auto slot = [&](int64_t index) { return job.state + index * (taps - 1) * width + channels.begin; };
    const int64_t source = job.sources[run.begin];
    float* state = slot(job.targets[run.begin]);
    for (int64_t row = 0; source != job.targets[run.begin] && row < taps - 1; ++row) {
      source < 0 ? std::fill_n(state + row * width, count, 0.0F)
                 : std::copy_n(slot(source) + row * width, count, state + row * width);
    }
    const auto row_of = [&](int64_t token) {
      return token >= run.begin ? job.x + token * width + channels.begin
                                : state + (token - run.begin + taps - 1) * width;
    };
    for (int64_t token = run.begin; token < run.end; ++token) {
      float* y = job.y + token * width + channels.begin;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const float* x = row_of(token + 1 - taps + tap);
        const float* weights = filter + tap * width + channels.begin;
        for (int64_t i = 0; i < count; i += lanes) {
          const F32 sum = tap == 0 ? F32{} : load_some(y + i, count - i);
          store_some(y + i, count - i,
                     fma(load_some(x + i, count - i), load_some(weights + i, count - i), sum));
        }
      }
      if (silu) unary(ir::Unary::Function::silu, y, y, count);
    }
    for (int64_t row = 0; row < taps - 1; ++row)
      std::copy_n(row_of(run.end + 1 - taps + row), count, state + row * width);
  }
}

int64_t gated_delta_workspace_bytes(int64_t key_size) { return 4 * delta_chunk * 2 * key_size; }

void gated_delta(const GatedDelta& job, int64_t head, uint8_t* workspace) {
  const ir::GatedDelta::Heads& heads = job.heads;
  const int64_t size = heads.key_size;
  const int64_t head_floats = size * round_up(heads.value_size, delta_columns);
  const auto slot = [&](int64_t index) { return job.state + (index * heads.count + head) * head_floats; };
  auto* units = reinterpret_cast<float*>(workspace);  // each token's query and key
  for (Range run; run.end < job.tokens;) {
    run = run_from(job, run.end, delta_chunk);
    float* state = slot(job.targets[run.begin]);
    if (const int64_t source = job.sources[run.begin]; source != job.targets[run.begin])
      source < 0 ? std::fill_n(state, head_floats, 0.0F) : std::copy_n(slot(source), head_floats, state);
    float decays[delta_chunk];
    for (int64_t token = run.begin; token < run.end; ++token) {
      const float* query = job.x + token * heads.width() + head % heads.keys * size;
      float* target = units + 2 * (token - run.begin) * size;
      scale_to_unit(query, size, job.epsilon, target);
      scale_to_unit(query + heads.first_key(), size, job.epsilon, target + size);
      const float rate = job.rates[token * heads.count + head];
      decays[token - run.begin] =
          std::exp(job.scales[head] * (std::max(rate, 0.0F) + std::log1p(std::exp(-std::abs(rate)))));
    }
    for (int64_t column = 0; column < heads.value_size; column += delta_width)
      advance_block(job, head, column, run, units, decays, state + column * size);
  }
}

}  // namespace quern::cpu
