// Kernels that give a thread an element.
#include "backends/cuda/kernels/finish.cuh"

namespace quern::cuda {
namespace {

__device__ int64_t place_in(const Walk& walk, int64_t element) {
  int64_t place = 0;
#pragma unroll
  for (int axis = Walk::most_axes - 1; axis > 0; --axis) {
    if (axis < walk.axes) place += split_off(element, walk.extents[axis]) * walk.strides[axis];
  }
  return place + element * walk.strides[0];
}

__device__ float combine(Binary function, float a, float b) {
  switch (function) {
    case Binary::add: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    case Binary::divide: return a / b;
    case Binary::maximum: return b > a ? b : a;
    case Binary::minimum: return b < a ? b : a;
  }
  return a;
}

}  // namespace

void unary(const Queue& queue, Unary function, const float* x, int64_t count, float* y) {
  for_each(queue, count, [=] __device__(int64_t i) {
    Numbers<1> number(x[i]);
    evaluate(function, number);
    y[i] = number.at[0];
  });
}

void binary(const Queue& queue, Binary function, const float* a, const float* b, const Walk& walk_of_b,
            float* y) {
  for_each(queue, walk_of_b.count,
           [=] __device__(int64_t i) { y[i] = combine(function, a[i], b[place_in(walk_of_b, i)]); });
}

void copy_from(const Queue& queue, const float* x, const Walk& walk_of_x, float* y) {
  for_each(queue, walk_of_x.count, [=] __device__(int64_t i) { y[i] = x[place_in(walk_of_x, i)]; });
}

void copy_to(const Queue& queue, const float* x, float* y, const Walk& walk_of_y) {
  for_each(queue, walk_of_y.count, [=] __device__(int64_t i) { y[place_in(walk_of_y, i)] = x[i]; });
}

void gather(const Queue& queue, const float* table, const int32_t* indices, int64_t count, int64_t columns,
            float* y) {
  for_each(queue, count * columns, [=] __device__(int64_t i) {
    int64_t row = i;
    const int64_t column = split_off(row, columns);
    y[i] = table[indices[row] * columns + column];
  });
}

void take(const Queue& queue, const float* x, int64_t columns, const int32_t* indices, int64_t rows,
          int64_t count, float* y) {
  for_each(queue, rows * count, [=] __device__(int64_t i) { y[i] = x[i / count * columns + indices[i]]; });
}

void write_rotations(const Queue& queue, const int32_t* positions, int64_t tokens, const float* frequencies,
                     int count, float* y) {
  for_each(queue, tokens * count, [=] __device__(int64_t i) {
    int64_t token = i;
    const int64_t pair = split_off(token, count);
    // As a float, an angle 100,000 positions in would be off by 0.004. So whole turns come off first.
    const double turns = positions[token] * static_cast<double>(frequencies[pair]) * 0.15915494309189535;
    sincospif(static_cast<float>(2 * (turns - rint(turns))), &y[2 * i + 1], &y[2 * i]);
  });
}

void rotate(const Queue& queue, const float* x, Rotations rotations, int64_t tokens, int heads, int head_size,
            float* y) {
  const int64_t pairs = blocks_for(head_size, 2);
  for_each(queue, tokens * heads * pairs, [=] __device__(int64_t token) {
    const auto column = static_cast<int>(2 * split_off(token, pairs));
    const int64_t offset = token * head_size;
    split_off(token, heads);
    turned(Numbers<2>(x + offset, column, head_size), turns<2>(rotations, token, column))
        .store(y + offset, column, head_size);
  });
}

// A thread has one block of 32, of the keys or of the values.
void write_bytes(const Queue& queue, const CacheWrite& job) {
  const int size = job.cells.head_size;
  const int padded = padded_head_size(size);
  for_each(queue, job.tokens * job.cells.heads * 2 * (padded / 32), [=] __device__(int64_t token) {
    const auto column = static_cast<int>(32 * split_off(token, padded / 32));
    const auto of_values = static_cast<int>(split_off(token, 2));
    const float* row = (of_values != 0 ? job.values : job.keys) + token * size;
    const int64_t head = split_off(token, job.cells.heads);
    Numbers<32> x = Numbers<32>::of<true>(row, column, size);
    if (of_values == 0) x = turned(x, turns<32>(job.cells.rotations, token, column));
    uint32_t largest = 0;  // as bits, NaN is the largest of all
#pragma unroll
    for (const float number : x.at) largest = max(largest, __float_as_uint(number) & 0x7FFFFFFF);
    const float inverse = 127 / fmaxf(__uint_as_float(largest), 1e-36F);
    const int32_t slot = job.cells.slots[token];
    const int64_t run = ((slot / page_tokens * int64_t{job.cells.heads} + head) * 2 + of_values) * 4 +
                        slot % page_tokens / 16;
    auto* codes = static_cast<uint8_t*>(job.cells.cache) + run * 2 * halves_in_16_cells(padded, true);
    const int first = slot % 16 * padded + column;
#pragma unroll
    for (int i = 0; i < 32; i += 4) {
      uint32_t word = 0;
#pragma unroll
      for (int byte = 0; byte < 4; ++byte)
        word |= (__float2int_rn(x.at[i + byte] * inverse) + 128 & 255) << 8 * byte;
      *reinterpret_cast<uint32_t*>(codes + first + i) = word;
    }
    // Readers widen to F16, so the scale saturates.
    const float scale = __uint_as_float(largest) / 127;
    reinterpret_cast<float*>(codes + 16 * padded)[first / 32] = scale > 515 ? 515 : scale;
  });
}

void write_cache(const Queue& queue, const CacheWrite& job) {
  if (job.cells.in_bytes) return write_bytes(queue, job);
  const int size = job.cells.head_size;
  const int64_t runs = padded_head_size(size) / 4;
  for_each(queue, job.tokens * job.cells.heads * runs, [=] __device__(int64_t token) {
    Cells cells = job.cells;
    const auto column = static_cast<int>(4 * split_off(token, runs));
    const int64_t offset = token * size;
    const auto head = static_cast<int>(split_off(token, cells.heads));
    int64_t item = token;
    const int64_t place = cells.slots != nullptr ? cells.slots[token] : split_off(item, job.length);
    const int64_t slot = place + item * blocks_for(job.length, page_tokens) * page_tokens;
    if (job.keys != nullptr) {
      store_cell(
          cells, slot, place_in_page(cells, head, column),
          turned(Numbers<4>(job.keys + offset, column, size), turns<4>(cells.rotations, token, column)));
    }
    cells.of_values = true;
    if (job.values != nullptr)
      store_cell(cells, slot, place_in_page(cells, head, column),
                 Numbers<4>(job.values + offset, column, size));
  });
}

void transfer(const Queue& queue, const Transfers& job) {
  int64_t words = 0;
  for (int index = 0; index < job.count; ++index) words += job.each[index].words;
  for_each(queue, words, [=] __device__(int64_t word) {
#pragma unroll
    for (const auto& [source, target, size] : job.each) {
      if (word >= 0 && word < size)
        static_cast<uint32_t*>(target)[word] = static_cast<const uint32_t*>(source)[word];
      word -= size;
    }
  });
}

}  // namespace quern::cuda
