// Where GGUF keeps a matrix's rows or columns in another order than a checkpoint does. Each function gives,
// for a place in GGUF, the checkpoint's.
#pragma once

#include <cstdint>

namespace quern {

// Llama's queries and keys: within each head, i and i + head_size / 2 become the neighbours that rope
// rotates.
constexpr int64_t interleaved_place(int64_t place, int64_t head_size) {
  const int64_t within = place % head_size;
  return place - within + within % 2 * (head_size / 2) + within / 2;
}

// A delta net's value heads of `size`, from `first` on. In a checkpoint those of one key head are neighbours.
// In GGUF the key heads take turns.
struct HeadsInTurns {
  int64_t key_heads, value_heads, size, first = 0;

  constexpr int64_t operator()(int64_t place) const {
    const int64_t head = (place - first) / size;
    const int64_t stored_head = head % key_heads * (value_heads / key_heads) + head / key_heads;
    return place < first ? place : place + (stored_head - head) * size;
  }
};

}  // namespace quern
