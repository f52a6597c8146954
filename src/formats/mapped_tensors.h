// What the GGUF and safetensors readers share: tensors that lie in mapped files, checked against those files.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/tensor_source.h"

namespace quern {

inline constexpr uint64_t max_tensors = 1 << 20;
inline constexpr uint64_t max_axes = 8;
inline constexpr int64_t max_tensor_values = int64_t{1} << 48;

struct StoredTensor {
  TensorInfo info;
  uint64_t offset;  // from the start of the file's tensor data
};

// Fails unless the tensor's rows are whole blocks and its counts of rows, values and bytes are safe to
// compute.
void check_shape(const TensorInfo& tensor, const std::string& file_name);

// Fails unless these rows exist and can be read.
void check_rows(const TensorInfo& tensor, int64_t first_row, int64_t row_count);

class MappedTensors final : public TensorSource {
 public:
  void set_metadata(Metadata metadata) { metadata_ = std::move(metadata); }
  // The tensors have passed check_shape. Fails if they overlap, leave the file or repeat a name.
  void add(const std::shared_ptr<const MappedFile>& file, const std::string& file_name, uint64_t data_start,
           std::vector<StoredTensor> tensors);

  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override;

 private:
  struct Place {
    std::shared_ptr<const MappedFile> file;
    uint64_t offset;
  };

  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::vector<Place> places_;
  std::set<std::string> names_;
};

// Fails, naming the missing files, unless every part of a model that is split over several is there.
void require_shards(const std::vector<Path>& shards);

}  // namespace quern
