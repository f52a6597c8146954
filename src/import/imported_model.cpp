#include "import/imported_model.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "formats/mapped_tensors.h"
#include "formats/safetensors.h"
#include "import/head_order.h"
#include "quant/codec.h"

namespace quern {
namespace {

Bytes bytes_of(std::vector<float> values) {
  auto held = std::make_shared<const std::vector<float>>(std::move(values));
  return {{reinterpret_cast<const uint8_t*>(held->data()), held->size() * sizeof(float)}, held};
}

// Makes rows of `count` columns of a matrix, in tiles that stay in the first-level cache.
template <class Word>
void transpose(const uint8_t* first_column, int64_t rows, int64_t columns, int64_t count, uint8_t* target) {
  constexpr int64_t tile = 16;
  for (int64_t left = 0; left < count; left += tile) {
    for (int64_t top = 0; top < rows; top += tile) {
      for (int64_t column = left; column < std::min(left + tile, count); ++column) {
        for (int64_t row = top; row < std::min(top + tile, rows); ++row) {
          std::memcpy(target + (column * rows + row) * sizeof(Word),
                      first_column + (row * columns + column) * sizeof(Word), sizeof(Word));
        }
      }
    }
  }
}

bool same_tensor(const TensorSource& source, size_t first, size_t second) {
  const TensorInfo& a = source.tensors()[first];
  const TensorInfo& b = source.tensors()[second];
  if (a.bytes() == 0 || a.format != b.format || a.shape != b.shape) return false;
  constexpr int64_t step = 1024;
  for (int64_t row = 0; row < a.rows(); row += step) {
    const int64_t count = std::min(step, a.rows() - row);
    const Bytes left = source.read(first, row, count);
    const Bytes right = source.read(second, row, count);
    if (std::memcmp(left.data.data(), right.data.data(), left.data.size()) != 0) return false;
  }
  return true;
}

}  // namespace

ImportedModel::ImportedModel(std::shared_ptr<const TensorSource> checkpoint, std::string body_prefix,
                             std::string architecture, std::string name, Path folder)
    : checkpoint_(std::move(checkpoint)), body_prefix_(std::move(body_prefix)), folder_(std::move(folder)) {
  for (size_t index = 0; const TensorInfo& tensor : checkpoint_->tensors())
    stored_indices_[tensor.name] = index++;
  set_architecture(std::move(architecture));
  metadata_.set("general.name", std::move(name));
}

void ImportedModel::set_architecture(std::string architecture) {
  architecture_ = std::move(architecture);
  metadata_.set("general.architecture", architecture_);
}

const TensorInfo* ImportedModel::stored(const std::string& stored_name) const {
  const auto index = find(stored_name);
  return index ? &checkpoint_->tensors()[*index] : nullptr;
}

std::vector<float> ImportedModel::stored_floats(const std::string& stored_name, int64_t first_row,
                                                int64_t row_count) const {
  const TensorInfo* tensor = stored(stored_name);
  if (tensor == nullptr || tensor->format == nullptr || tensor->format == &undecoded_bytes) {
    fail(Code::bad_file, "the checkpoint has no floats named {}: check that config.json belongs to it",
         stored_name);
  }
  std::vector<float> values(row_count * tensor->columns());
  decode(*tensor->format, stored_rows(*tensor, first_row, row_count).data, values);
  return values;
}

Bytes ImportedModel::stored_rows(const TensorInfo& tensor, int64_t first_row, int64_t row_count) const {
  return checkpoint_->read(&tensor - checkpoint_->tensors().data(), first_row, row_count);
}

void ImportedModel::set(std::string_view key, MetadataValue value) {
  metadata_.set(fmt::format("{}.{}", architecture_, key), std::move(value));
}

std::optional<size_t> ImportedModel::find(const std::string& stored_name) const {
  for (const char* prefix :
       {body_prefix_.c_str(), "", "model.language_model.", "language_model.model.", "language_model."}) {
    if (const auto found = stored_indices_.find(prefix + stored_name); found != stored_indices_.end())
      return found->second;
  }
  return std::nullopt;
}

void ImportedModel::add_from(std::string name, Origin origin) {
  TensorInfo tensor = checkpoint_->tensors()[origin.stored];
  tensor.name = std::move(name);
  if (origin.transposed) std::ranges::reverse(tensor.shape);
  if (tensor.shape.size() == 1 && tensor.format != nullptr) {
    tensor.format = &format::f32;
    tensor.type_name = format::f32.name;
  }
  tensors_.push_back(std::move(tensor));
  origins_.push_back(std::move(origin));
}

void ImportedModel::add(std::string name, const std::string& stored_name) {
  if (const auto stored = find(stored_name)) add_from(std::move(name), {.stored = *stored});
}

void ImportedModel::add_transposed(std::string name, const std::string& stored_name) {
  const auto stored = find(stored_name);
  if (!stored) return;
  const TensorInfo& tensor = checkpoint_->tensors()[*stored];
  if (tensor.shape.size() != 2) {
    fail(Code::bad_file,
         "{} has {} axes, and a matrix is needed: check that config.json belongs to these weights",
         tensor.name, tensor.shape.size());
  }
  add_from(std::move(name), {.stored = *stored, .transposed = true});
}

void ImportedModel::add_interleaved(std::string name, const std::string& stored_name, int64_t heads,
                                    int64_t head_size) {
  const auto stored = find(stored_name);
  if (!stored) return;
  const TensorInfo& tensor = checkpoint_->tensors()[*stored];
  const int64_t outputs = tensor.shape.size() == 1 ? tensor.columns() : tensor.rows();
  if (outputs != heads * head_size) {
    fail(Code::bad_file,
         "{} has {} outputs, but config.json gives {} heads of {}: check that it belongs to these weights",
         tensor.name, outputs, heads, head_size);
  }
  add_from(std::move(name), {.stored = *stored, .head_size = head_size});
}

void ImportedModel::add_computed(std::string name, const std::vector<float>& values) {
  add_derived(std::move(name), {std::ssize(values)}, [values](int64_t, int64_t) { return values; });
}

void ImportedModel::add_derived(std::string name, std::vector<int64_t> shape, MakeRows make) {
  tensors_.push_back({std::move(name), std::move(shape), &format::f32, std::string(format::f32.name)});
  origins_.push_back({.make = std::move(make)});
}

void ImportedModel::add_filled(std::string name, std::vector<int64_t> shape, const Format& format,
                               FillRows fill) {
  tensors_.push_back({std::move(name), std::move(shape), &format, std::string(format.name)});
  origins_.push_back({.fill = std::move(fill)});
}

void ImportedModel::add_embeddings(const std::string& stored_name, bool tied) {
  auto input = find(stored_name);
  auto output = find("lm_head.weight");
  // A tied matrix may be saved under either name or both. Like transformers, keep two that differ apart.
  if (tied && output && (!input || same_tensor(*checkpoint_, *input, *output))) {
    input = std::exchange(output, std::nullopt);
  }
  // The loader could not report this one: in GGUF, a missing output.weight means that it is tied.
  if (!tied && input && !output) {
    fail(
        Code::bad_file,
        "the weights lack lm_head.weight, and config.json does not set tie_word_embeddings: use a checkpoint "
        "made for text generation, or set it to true");
  }
  if (input) add_from("token_embd.weight", {.stored = *input});
  if (output) add_from("output.weight", {.stored = *output});
}

Bytes ImportedModel::read(size_t index, int64_t first_row, int64_t row_count) const {
  const TensorInfo& tensor = tensors_.at(index);
  check_rows(tensor, first_row, row_count);
  if (row_count == 0 || tensor.columns() == 0) return {};
  const Origin& origin = origins_[index];
  if (origin.make) return bytes_of(origin.make(first_row, row_count));
  if (origin.fill) {
    std::vector<uint8_t> rows(row_count * tensor.format->bytes_for(tensor.columns()));
    origin.fill(first_row, row_count, rows.data());
    return Bytes::owning(std::move(rows));
  }
  if (tensor.shape.size() == 1) return read_vector(origin);
  if (origin.transposed) return read_transposed(origin, first_row, row_count);
  if (origin.head_size > 0) return read_interleaved(origin, first_row, row_count);
  return checkpoint_->read(origin.stored, first_row, row_count);
}

Bytes ImportedModel::read_vector(const Origin& origin) const {
  const TensorInfo& stored = checkpoint_->tensors()[origin.stored];
  Bytes bytes = checkpoint_->read(origin.stored, 0, 1);
  if (stored.format == &format::f32 && origin.head_size == 0) return bytes;
  std::vector<float> values(stored.columns());
  decode(*stored.format, bytes.data, values);
  if (origin.head_size == 0) return bytes_of(std::move(values));
  std::vector<float> interleaved(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    interleaved[i] = values[interleaved_place(i, origin.head_size)];
  return bytes_of(std::move(interleaved));
}

Bytes ImportedModel::read_interleaved(const Origin& origin, int64_t first_row, int64_t row_count) const {
  const int64_t begin = first_row - first_row % origin.head_size;
  const int64_t end = round_up(first_row + row_count, origin.head_size);
  const Bytes heads = checkpoint_->read(origin.stored, begin, end - begin);
  const size_t row_bytes = heads.data.size() / (end - begin);
  std::vector<uint8_t> rows(row_count * row_bytes);
  for (int64_t row = 0; row < row_count; ++row) {
    const int64_t stored_row = interleaved_place(first_row + row, origin.head_size) - begin;
    std::memcpy(&rows[row * row_bytes], &heads.data[stored_row * row_bytes], row_bytes);
  }
  return Bytes::owning(std::move(rows));
}

Bytes ImportedModel::read_transposed(const Origin& origin, int64_t first_row, int64_t row_count) const {
  const TensorInfo& stored = checkpoint_->tensors()[origin.stored];
  Bytes matrix;
  {
    const std::scoped_lock lock(held_mutex_);
    matrix = held_.owner && held_index_ == origin.stored ? held_
                                                         : checkpoint_->read(origin.stored, 0, stored.rows());
    held_ = first_row + row_count < stored.columns() ? matrix : Bytes{};
    held_index_ = origin.stored;
  }
  const int64_t word_bytes = stored.format->block_bytes;
  std::vector<uint8_t> rows(row_count * stored.rows() * word_bytes);
  const auto copy = word_bytes == 4 ? transpose<uint32_t> : transpose<uint16_t>;
  copy(&matrix.data[first_row * word_bytes], stored.rows(), stored.columns(), row_count, rows.data());
  return Bytes::owning(std::move(rows));
}

}  // namespace quern
