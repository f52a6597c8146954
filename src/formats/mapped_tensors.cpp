#include "formats/mapped_tensors.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "formats/file_kind.h"

namespace quern {
namespace {

// A tensor of a type that we lack has an unknown size, but takes at least a byte unless it is empty.
uint64_t least_bytes(const TensorInfo& tensor) {
  if (tensor.format != nullptr) return tensor.bytes();
  return tensor.rows() * tensor.columns() > 0 ? 1 : 0;
}

void check_extents(const std::vector<StoredTensor>& tensors, const std::string& file_name,
                   uint64_t data_start, uint64_t file_bytes) {
  std::vector<const StoredTensor*> by_offset;
  for (const StoredTensor& tensor : tensors) {
    // An empty tensor may lie past the end, in padding that was never written.
    if (least_bytes(tensor.info) > 0) by_offset.push_back(&tensor);
  }
  std::ranges::sort(by_offset, {}, &StoredTensor::offset);

  constexpr uint64_t largest_offset = uint64_t{1} << 56;
  const StoredTensor* previous = nullptr;
  for (const StoredTensor* tensor : by_offset) {
    if (tensor->offset > largest_offset) {
      fail(Code::bad_file, "{}: {} claims to start at byte {}: the file is damaged, download it again",
           file_name, printable(tensor->info.name), with_commas(tensor->offset));
    }
    if (const uint64_t end = data_start + tensor->offset + least_bytes(tensor->info); end > file_bytes) {
      fail(Code::bad_file, "{}: {} {} byte {} but the file has {}: it is cut short, download it again",
           file_name, printable(tensor->info.name), tensor->info.format != nullptr ? "ends at" : "reaches",
           with_commas(end), with_commas(file_bytes));
    }
    if (previous != nullptr && previous->offset + least_bytes(previous->info) > tensor->offset) {
      fail(Code::bad_file, "{}: the data of {} and {} overlap: the file is damaged, download it again",
           file_name, printable(previous->info.name), printable(tensor->info.name));
    }
    previous = tensor;
  }
}

}  // namespace

void check_shape(const TensorInfo& tensor, const std::string& file_name) {
  if (tensor.shape.size() > max_axes) {
    fail(Code::bad_file, "{}: {} has {} axes, past the limit of {}: the file is damaged, download it again",
         file_name, printable(tensor.name), with_commas(tensor.shape.size()), max_axes);
  }
  int64_t values = 1;
  for (const int64_t size : tensor.shape) {
    // An empty axis must not hide the size of the others: rows() multiplies them without it.
    const auto product = checked_product(values, std::max<int64_t>(size, 1));
    if (size < 0 || !product || *product > max_tensor_values) {
      fail(Code::bad_file, "{}: {} claims more than {} values: the file is damaged, download it again",
           file_name, printable(tensor.name), with_commas(max_tensor_values));
    }
    values = *product;
  }
  if (tensor.format != nullptr && tensor.columns() % tensor.format->block_values != 0) {
    fail(
        Code::bad_file,
        "{}: {} has rows of {} values, and {} needs a multiple of {}: the file is damaged or made by a fork, "
        "get another copy",
        file_name, printable(tensor.name), tensor.columns(), tensor.format->name,
        tensor.format->block_values);
  }
}

void check_rows(const TensorInfo& tensor, int64_t first_row, int64_t row_count) {
  if (tensor.format == nullptr) {
    fail(Code::unsupported, "{} is stored as {}, which quern cannot read: use a file of another type",
         printable(tensor.name), tensor.type_name);
  }
  if (first_row < 0 || row_count < 0 || row_count > tensor.rows() - first_row) {
    fail(Code::invalid_argument, "cannot read {} rows from row {} of {}, which has {}", row_count, first_row,
         printable(tensor.name), tensor.rows());
  }
}

void MappedTensors::add(const std::shared_ptr<const MappedFile>& file, const std::string& file_name,
                        uint64_t data_start, std::vector<StoredTensor> tensors) {
  if (tensors_.size() + tensors.size() > max_tensors) {
    fail(Code::bad_file, "{} takes the model past the limit of {} tensors: check that it is the right file",
         file_name, with_commas(max_tensors));
  }
  check_extents(tensors, file_name, data_start, file->size());
  for (StoredTensor& tensor : tensors) {
    if (!names_.insert(tensor.info.name).second) {
      fail(Code::bad_file, "{} holds a second tensor named {}: the model is damaged, download it again",
           file_name, printable(tensor.info.name));
    }
    places_.push_back({file, data_start + tensor.offset});
    tensors_.push_back(std::move(tensor.info));
  }
}

Bytes MappedTensors::read(size_t index, int64_t first_row, int64_t row_count) const {
  const TensorInfo& tensor = tensors_.at(index);
  check_rows(tensor, first_row, row_count);
  const int64_t row_bytes = tensor.format->bytes_for(tensor.columns());
  if (row_count * row_bytes == 0) return {};
  return places_[index].file->borrow(places_[index].offset + first_row * row_bytes, row_count * row_bytes);
}

void require_shards(const std::vector<Path>& shards) {
  constexpr size_t most_named = 8;
  size_t missing = 0;
  std::string names;
  for (const Path& shard : shards) {
    std::error_code ignored;
    if (status(shard, ignored).type() != std::filesystem::file_type::not_found) continue;
    if (++missing <= most_named) names += (names.empty() ? "" : ", ") + to_utf8(shard);
  }
  if (missing == 0) return;
  if (missing > most_named) names += fmt::format(" and {} more", missing - most_named);
  fail(Code::not_found, "the model is split into {} files and lacks {}: download every part into one folder",
       shards.size(), names);
}

}  // namespace quern
