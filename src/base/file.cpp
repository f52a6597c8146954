#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"

namespace quern {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, const Path& path) {
  const int number = errno;
  fail(number == ENOENT ? Code::not_found : Code::io, "cannot {} {}: {}", action, to_utf8(path),
       std::generic_category().message(number));
}

struct Descriptor {
  int value;
  ~Descriptor() {
    if (value >= 0) ::close(value);
  }
};

}  // namespace

Path path_from_utf8(std::string_view text) { return std::u8string(text.begin(), text.end()); }

std::string to_utf8(const Path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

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
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return file;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor.value, 0);
  if (address == MAP_FAILED && errno == ENOMEM) {
    fail(Code::out_of_memory, "out of memory: mapping {} needs {} bytes of address space; raise the limit",
         to_utf8(path), with_commas(size));
  }
  if (address == MAP_FAILED) fail_with_errno("map", path);
  file->data_ = {static_cast<const uint8_t*>(address), size};
  return file;
}

MappedFile::~MappedFile() {
  if (!data_.empty()) munmap(const_cast<uint8_t*>(data_.data()), data_.size());
}

Bytes MappedFile::borrow(uint64_t offset, uint64_t size) const {
  if (offset > data_.size() || size > data_.size() - offset) {
    fail(Code::internal, "bytes {} to {} lie outside a file of {}", offset, offset + size, data_.size());
  }
  const auto release = [file = shared_from_this(), offset, size](const void*) {
    const uint64_t start = offset - offset % static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
    if (size > 0) madvise(const_cast<uint8_t*>(&file->data_[start]), offset + size - start, MADV_DONTNEED);
  };
  return {data_.subspan(offset, size), std::shared_ptr<const void>(this, release), true};
}

AtomicFile::AtomicFile(Path path) : path_(std::move(path)), temporary_(path_) {
  std::error_code ignored;
  if (exists(path_, ignored) && !is_regular_file(path_, ignored)) {
    fail(Code::io, "cannot write {}: it is a folder, pipe or device; name a plain file", to_utf8(path_));
  }
  temporary_ += fmt::format(".{:08x}.tmp", std::random_device()());
  descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_with_errno("create", path_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno("write", path_);
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || ::close(std::exchange(descriptor_, -1)) != 0 ||
      ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_with_errno("write", path_);
  }
  temporary_.clear();
}

}  // namespace quern
