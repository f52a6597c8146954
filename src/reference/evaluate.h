// What every op means: scalar, in double precision, on weights in their file format.
#pragma once

#include <map>
#include <vector>

#include "ir/graph.h"
#include "quant/codec.h"

namespace quern::reference {

using Numbers = std::vector<double>;

struct CacheCell {
  Numbers keys;
  Numbers values;
};
using Cache = std::map<int64_t, CacheCell>;  // by slot; a state's has only values

// A value during one run.
struct Slot {
  const ir::Node* node = nullptr;
  Numbers numbers;               // floats or indices
  const void* source = nullptr;  // of an input or a weight
  Cache* cache = nullptr;

  int64_t columns() const { return node->type.columns(); }
  int64_t index(int64_t place) const { return static_cast<int64_t>(numbers[place]); }

  Numbers row(int64_t index) const {
    if (node->type.kind != ir::Kind::weight) {
      return {numbers.begin() + index * columns(), numbers.begin() + (index + 1) * columns()};
    }
    return decoded(index * columns(), columns());
  }

  Numbers decoded(int64_t first, int64_t count) const {
    const Format& format = *node->as<ir::Weight>()->format;
    std::vector<float> values(count);
    decode(format,
           {static_cast<const uint8_t*>(source) + format.bytes_for(first),
            static_cast<size_t>(format.bytes_for(count))},
           values);
    return {values.begin(), values.end()};
  }
};

// Fills `out`, whose numbers are already as many as its type says, and zero. Its op is no composite.
void evaluate(const std::vector<const Slot*>& in, Slot& out, ir::Sizes sizes, int threads);

}  // namespace quern::reference
