#include "formats/gguf_writer.h"

#include <algorithm>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "formats/file_kind.h"
#include "formats/gguf_layout.h"
#include "formats/mapped_tensors.h"

namespace quern {
namespace {

constexpr uint32_t version = 3;
constexpr int64_t piece_bytes = 512 << 10;
constexpr size_t pieces_per_thread = 8;  // so that little time is lost waiting for a batch's last piece

int64_t padding_after(int64_t size) { return round_up(size, gguf::default_alignment) - size; }

template <class T>
  requires std::is_arithmetic_v<T>
void put(std::string& out, T number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put(std::string& out, const std::string& text) {
  put<uint64_t>(out, text.size());
  out += text;
}

template <class T>
void put(std::string& out, const std::vector<T>& items) {
  put<uint64_t>(out, items.size());
  for (const auto& item : items) put(out, item);
}

void put_entry(std::string& out, const Metadata::Entry& entry) {
  put(out, entry.first);
  const auto kind = static_cast<uint32_t>(entry.second.index());
  if (kind >= gguf::scalar_kinds) put(out, gguf::array_type);
  put(out, gguf::type_of_scalar(kind % gguf::scalar_kinds));
  std::visit([&](const auto& value) { put(out, value); }, entry.second);
}

// The other keys describe the files that the source came from.
bool describes_model(const Metadata::Entry& entry) {
  return !entry.first.starts_with("split.") && entry.first != gguf::alignment_key;
}

std::string header_of(const TensorSource& source) {
  const auto& entries = source.metadata().entries();
  std::string out(gguf::magic);
  put(out, version);
  put<uint64_t>(out, source.tensors().size());
  put<uint64_t>(out, std::ranges::count_if(entries, describes_model));
  for (const Metadata::Entry& entry : entries) {
    if (describes_model(entry)) put_entry(out, entry);
  }
  int64_t offset = 0;
  for (const TensorInfo& tensor : source.tensors()) {
    put(out, tensor.name);
    put<uint32_t>(out, tensor.shape.size());
    for (size_t axis = tensor.shape.size(); axis-- > 0;) put(out, tensor.shape[axis]);
    put(out, tensor.format->gguf_type);
    put(out, offset);
    offset += round_up(tensor.bytes(), gguf::default_alignment);
  }
  out.append(padding_after(std::ssize(out)), '\0');
  return out;
}

void check_writable(const TensorInfo& tensor, const std::string& file_name, const Reporter& reporter) {
  check_shape(tensor, file_name);
  check_rows(tensor, 0, tensor.rows());
  if (tensor.shape.size() > 4 || tensor.name.size() > 63) {
    reporter.warn(fmt::format("{} has over 4 axes or over 63 bytes in its name: other programs may refuse {}",
                              printable(tensor.name), file_name));
  }
}

struct Piece {
  size_t tensor;
  int64_t first_row;
  int64_t row_count;
  int64_t bytes;
  int64_t padding;
};

std::vector<Piece> pieces_of(std::span<const TensorInfo> tensors) {
  std::vector<Piece> pieces;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorInfo& tensor = tensors[index];
    if (tensor.bytes() == 0) continue;
    const int64_t row_bytes = tensor.bytes() / tensor.rows();
    const int64_t step = divide_up(piece_bytes, row_bytes);
    for (int64_t row = 0; row < tensor.rows(); row += step) {
      const int64_t rows = std::min(step, tensor.rows() - row);
      pieces.push_back({index, row, rows, rows * row_bytes, 0});
    }
    pieces.back().padding = padding_after(tensor.bytes());
  }
  return pieces;
}

Bytes read_piece(const TensorSource& source, const Piece& piece) {
  Bytes bytes = source.read(piece.tensor, piece.first_row, piece.row_count);
  if (std::ssize(bytes.data) != piece.bytes) {
    fail(Code::internal, "internal error: {} gave {} bytes where {} were due",
         printable(source.tensors()[piece.tensor].name), bytes.data.size(), piece.bytes);
  }
  return bytes;
}

}  // namespace

void write_gguf(const TensorSource& source, const Path& path, int threads, const Reporter& reporter) {
  const std::string name = to_utf8(path);
  uint64_t total = 0;
  for (const TensorInfo& tensor : source.tensors()) {
    check_writable(tensor, name, reporter);
    total += tensor.bytes();
  }
  const std::vector<Piece> pieces = pieces_of(source.tensors());
  const size_t batch_size = pieces_per_thread * std::max(threads, 1);
  const std::string activity = "writing " + to_utf8(path.filename());

  AtomicFile file(path);
  file.write(header_of(source));
  uint64_t done = 0;
  for (size_t first = 0; first < pieces.size(); first += batch_size) {
    reporter.progress(activity, done, total);
    std::vector<Bytes> batch(std::min(batch_size, pieces.size() - first));
    parallel_for(threads, std::ssize(batch),
                 [&](int64_t i, int) { batch[i] = read_piece(source, pieces[first + i]); });
    for (size_t i = 0; i < batch.size(); ++i) {
      file.write(batch[i].data);
      file.write(std::string(pieces[first + i].padding, '\0'));
      done += batch[i].data.size();
    }
  }
  reporter.progress(activity, done, total);
  file.commit();
}

}  // namespace quern
