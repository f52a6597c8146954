// Named tensors and metadata, whatever file they come from.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "formats/metadata.h"
#include "quant/format.h"

namespace quern {

struct TensorInfo {
  std::string name;
  std::vector<int64_t> shape;      // outermost first; a row is the last axis
  const Format* format = nullptr;  // null if quern cannot decode the type; such a tensor cannot be read
  std::string type_name;           // "Q4_K", "I64", "unknown type 137"

  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const {
    int64_t count = 1;
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) count *= shape[axis];
    return count;
  }
  int64_t bytes() const { return format == nullptr ? 0 : rows() * format->bytes_for(columns()); }
};

// Immutable once open, and safe to read from several threads.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  virtual const Metadata& metadata() const = 0;
  virtual std::span<const TensorInfo> tensors() const = 0;
  // Rows of tensors()[index], in its format. The result outlives the source.
  virtual Bytes read(size_t index, int64_t first_row, int64_t row_count) const = 0;
};

}  // namespace quern
