#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/virtual_memory.h"

namespace quern {
namespace {

void check_range(uint64_t offset, uint64_t size, uint64_t file_size) {
  if (offset > file_size || size > file_size - offset)
    fail(Code::internal, "bytes {} to {} lie outside a file of {}", offset, offset + size, file_size);
}

}  // namespace

std::shared_ptr<MappedFile> MappedFile::open(const Path& path) {
  Descriptor descriptor = Descriptor::for_reading(path);
  const auto status = descriptor.status();
  if (!status) fail_on_file("open", path);
  if (status->kind != Descriptor::Kind::file) {
    fail(Code::io, "cannot read {}: it is a folder, pipe or device, and a plain file is needed",
         to_utf8(path));
  }
  std::shared_ptr<MappedFile> file(new MappedFile);
  const uint64_t size = file->size_ = status->size;
  if (size == 0) return file;
#ifdef __EMSCRIPTEN__
  file->path_ = path;
  file->descriptor_ = std::move(descriptor);
  return file;
#else
  file->mapping_ = map_file(descriptor, size);
  if (file->mapping_) return file;
  const Failure failure = last_failure();
  if (failure.code == Code::out_of_memory) {
    fail(Code::out_of_memory, "out of memory: mapping {} needs {} bytes of address space; raise the limit",
         to_utf8(path), with_commas(size));
  }
  fail(failure.code, "cannot map {}: {}", to_utf8(path), failure.reason);
#endif
}

#ifdef __EMSCRIPTEN__
std::span<const uint8_t> MappedFile::data() const {
  std::call_once(reading_, [&] { whole_ = borrow(0, size_); });
  return whole_.data;
}

Bytes MappedFile::borrow(uint64_t offset, uint64_t size) const {
  check_range(offset, size, size_);
  if (size > PTRDIFF_MAX) throw std::bad_alloc();
  const std::shared_ptr<uint8_t[]> bytes(new uint8_t[size]);
  const std::span target(reinterpret_cast<char*>(bytes.get()), static_cast<size_t>(size));
  const int64_t count = size > 0 ? descriptor_.read_at(static_cast<int64_t>(offset), target) : 0;
  if (count < 0) fail_on_file("read", path_);
  if (std::cmp_not_equal(count, size))
    fail(Code::io, "cannot read {}: it has become shorter; open it again", to_utf8(path_));
  return {{bytes.get(), static_cast<size_t>(size)}, bytes};
}
#else
std::span<const uint8_t> MappedFile::data() const { return {mapping_.get(), size_}; }

Bytes MappedFile::borrow(uint64_t offset, uint64_t size) const {
  check_range(offset, size, size_);
  const auto part = data().subspan(offset, size);
  const auto release = [file = shared_from_this(), part](const void*) {
    if (!part.empty()) release_pages(part);
  };
  return {part, std::shared_ptr<const void>(this, release), true};
}
#endif

std::string_view FileParts::at(uint64_t offset, uint64_t count) {
  constexpr uint64_t least_part = 128 << 10;
  offset = std::min(offset, size());
  count = std::min(count, size() - offset);
  if (parts_.empty() || offset < last_offset_ || offset + count > last_offset_ + parts_.back().data.size()) {
    parts_.push_back(file_->borrow(offset, std::min(std::max(count, least_part), size() - offset)));
    last_offset_ = offset;
  }
  const auto bytes = parts_.back().data.subspan(offset - last_offset_, count);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace quern
