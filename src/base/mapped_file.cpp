#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"

namespace quern {
namespace {

struct Descriptor {
  int value;
  ~Descriptor() {
    if (value >= 0) ::close(value);
  }
};

void check_range(uint64_t offset, uint64_t size, uint64_t file_size) {
  if (offset > file_size || size > file_size - offset)
    fail(Code::internal, "bytes {} to {} lie outside a file of {}", offset, offset + size, file_size);
}

}  // namespace

std::shared_ptr<MappedFile> MappedFile::open(const Path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  if (descriptor.value < 0 || fstat(descriptor.value, &status) != 0) fail_with_errno("open", path);
  if (!S_ISREG(status.st_mode)) {
    fail(Code::io, "cannot read {}: it is a folder, pipe or device, and a plain file is needed",
         to_utf8(path));
  }
  std::shared_ptr<MappedFile> file(new MappedFile);
  const uint64_t size = file->size_ = status.st_size;
  if (size == 0) return file;
#ifdef __EMSCRIPTEN__
  file->path_ = path;
  file->descriptor_ = dup(descriptor.value);
#else
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor.value, 0);
  if (address == MAP_FAILED && errno == ENOMEM) {
    fail(Code::out_of_memory, "out of memory: mapping {} needs {} bytes of address space; raise the limit",
         to_utf8(path), with_commas(size));
  }
  if (address == MAP_FAILED) fail_with_errno("map", path);
  file->data_ = {static_cast<const uint8_t*>(address), size};
#endif
  return file;
}

#ifdef __EMSCRIPTEN__
MappedFile::~MappedFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::span<const uint8_t> MappedFile::data() const {
  std::call_once(reading_, [&] { whole_ = borrow(0, size_); });
  return whole_.data;
}

Bytes MappedFile::borrow(uint64_t offset, uint64_t size) const {
  check_range(offset, size, size_);
  if (size > PTRDIFF_MAX) throw std::bad_alloc();
  const std::shared_ptr<uint8_t[]> bytes(new uint8_t[size]);
  errno = EIO;  // if the file has become shorter
  if (size > 0 && std::cmp_not_equal(pread(descriptor_, bytes.get(), size, static_cast<off_t>(offset)), size))
    fail_with_errno("read", path_);
  return {{bytes.get(), static_cast<size_t>(size)}, bytes};
}
#else
MappedFile::~MappedFile() {
  if (!data_.empty()) munmap(const_cast<uint8_t*>(data_.data()), data_.size());
}

std::span<const uint8_t> MappedFile::data() const { return data_; }

Bytes MappedFile::borrow(uint64_t offset, uint64_t size) const {
  check_range(offset, size, size_);
  const auto release = [file = shared_from_this(), offset, size](const void*) {
    const uint64_t start = offset - offset % static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
    if (size > 0) madvise(const_cast<uint8_t*>(&file->data_[start]), offset + size - start, MADV_DONTNEED);
  };
  return {data_.subspan(offset, size), std::shared_ptr<const void>(this, release), true};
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
