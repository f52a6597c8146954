// The tensors that users' graphs read.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensor_source.h"

namespace quern::api {

// A source's tensors, found by name, and any that are added from memory. A scalar has the shape [1].
class NamedTensors final : public TensorSource {
 public:
  NamedTensors() = default;
  // Messages call the source `origin`.
  NamedTensors(std::string origin, std::shared_ptr<const TensorSource> source, Metadata metadata);

  const std::string& origin() const { return origin_; }
  // Fails with Code::not_found, naming a tensor whose name is close.
  size_t index_of(std::string_view name) const;
  // The same, and fails if quern cannot decode the tensor.
  size_t readable(std::string_view name) const;
  bool has(std::string_view name) const { return indices_.contains(name); }
  void add(TensorInfo info, Bytes bytes);

  const Metadata& metadata() const override { return *metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override;

 private:
  std::string origin_ = "a graph that was made without tensors";
  std::shared_ptr<const TensorSource> source_;
  std::shared_ptr<const Metadata> metadata_ = std::make_shared<Metadata>();
  std::vector<TensorInfo> tensors_;  // the source's, then the added ones
  std::vector<Bytes> added_;
  std::map<std::string, size_t, std::less<>> indices_;
};

}  // namespace quern::api
