// A checkpoint's tensors under other names and in another order. A family's importer fills it in.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/tensor_source.h"

namespace quern {

// A tensor that the checkpoint lacks is left out, so that the loader can report all that is missing at once.
class ImportedModel final : public TensorSource {
 public:
  // A stored name may lack `body_prefix`, as it does when the model was saved without its output layer, or
  // have that of a multimodal model's text part.
  ImportedModel(std::shared_ptr<const TensorSource> checkpoint, std::string body_prefix,
                std::string architecture, std::string name, Path folder);

  const Path& folder() const { return folder_; }
  // The checkpoint's own tensors. The first gives null for one that it lacks.
  const TensorInfo* stored(const std::string& stored_name) const;
  std::vector<float> stored_floats(const std::string& stored_name, int64_t first_row,
                                   int64_t row_count) const;

  Bytes stored_rows(const TensorInfo& tensor, int64_t first_row, int64_t row_count) const;
  std::span<const TensorInfo> stored_tensors() const { return checkpoint_->tensors(); }

  // For a family that covers several. Call it before set().
  void set_architecture(std::string architecture);
  // Sets the key ARCHITECTURE.`key`.
  void set(std::string_view key, MetadataValue value);
  void set_whole_key(std::string key, MetadataValue value) {
    metadata_.set(std::move(key), std::move(value));
  }

  void add(std::string name, const std::string& stored_name);
  void add_transposed(std::string name, const std::string& stored_name);
  // Within each head, outputs i and i + head_size / 2 become outputs 2i and 2i + 1: the pairs that rope
  // rotates.
  void add_interleaved(std::string name, const std::string& stored_name, int64_t heads, int64_t head_size);
  void add_computed(std::string name, const std::vector<float>& values);
  // An F32 tensor whose rows are made when they are read, perhaps on several threads at once.
  using MakeRows = std::function<std::vector<float>(int64_t first_row, int64_t row_count)>;
  void add_derived(std::string name, std::vector<int64_t> shape, MakeRows make);
  // Likewise in any format, whose bytes `fill` writes.
  using FillRows = std::function<void(int64_t first_row, int64_t row_count, uint8_t* rows)>;
  void add_filled(std::string name, std::vector<int64_t> shape, const Format& format, FillRows fill);
  // Adds token_embd.weight, and output.weight from lm_head.weight unless the two are one matrix.
  void add_embeddings(const std::string& stored_name, bool tied);

  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override;

 private:
  struct Origin {
    size_t stored = 0;
    bool transposed = false;
    int64_t head_size = 0;  // 0 unless interleaved
    MakeRows make;
    FillRows fill;
  };

  std::optional<size_t> find(const std::string& stored_name) const;
  void add_from(std::string name, Origin origin);
  Bytes read_vector(const Origin& origin) const;
  Bytes read_interleaved(const Origin& origin, int64_t first_row, int64_t row_count) const;
  Bytes read_transposed(const Origin& origin, int64_t first_row, int64_t row_count) const;

  std::shared_ptr<const TensorSource> checkpoint_;
  std::map<std::string, size_t> stored_indices_;
  std::string body_prefix_;
  std::string architecture_;
  Path folder_;
  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::vector<Origin> origins_;

  // Any rows of a transpose touch every page of the stored matrix. Holding it from one read to the next
  // spares mapping those pages in again each time.
  mutable std::mutex held_mutex_;
  mutable Bytes held_;
  mutable size_t held_index_ = 0;
};

}  // namespace quern
