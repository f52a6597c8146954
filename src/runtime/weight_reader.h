// A graph's weight as rows in its file format, with any slice or transpose already applied.
#pragma once

#include <vector>

#include "formats/tensor_source.h"
#include "ir/graph.h"

namespace quern {

class WeightReader {
 public:
  // The node and the source must outlive this.
  WeightReader(const ir::Node& node, const TensorSource& source, size_t tensor);

  int64_t rows() const { return rows_; }
  int64_t row_bytes() const { return weight_->format->bytes_for(columns_); }
  int64_t bytes() const { return rows() * row_bytes(); }
  // Whether reading it all costs no memory.
  bool mapped() const;
  Bytes read(int64_t first_row, int64_t row_count) const;

 private:
  bool in_order() const;
  int64_t stored_place(int64_t element) const;
  Bytes read_stored(int64_t first, int64_t end) const;

  const ir::Weight* weight_;
  const TensorSource* source_;
  size_t tensor_;
  int64_t rows_;
  int64_t columns_;
};

// One for each of the graph's weights. Fails unless the source has a tensor of its name, shape and format.
std::vector<WeightReader> find_weights(const ir::Graph& graph, const TensorSource& source);

}  // namespace quern
