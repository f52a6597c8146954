// Files. Names are UTF-8 wherever they are strings.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/descriptor.h"

namespace quern {

Path path_from_utf8(std::string_view text);
std::string to_utf8(const Path& path);
// "cannot ACTION PATH: REASON", with the reason of last_failure().
[[noreturn]] void fail_on_file(std::string_view action, const Path& path);

// A whole file, mapped read-only. A browser cannot map, so there each part is read when it is asked for.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  static std::shared_ptr<MappedFile> open(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  uint64_t size() const { return size_; }
  // All of it. Not for a model's weights, which a browser's memory may not hold.
  std::span<const uint8_t> data() const;
  std::string_view text() const { return {reinterpret_cast<const char*>(data().data()), data().size()}; }

  // A range inside the file. Its pages leave this process's resident memory when the last copy of the
  // result goes; reading them again later is still valid.
  Bytes borrow(uint64_t offset, uint64_t size) const;

 private:
  MappedFile() = default;

  uint64_t size_ = 0;
#ifdef __EMSCRIPTEN__
  Path path_;
  Descriptor descriptor_;
  mutable std::once_flag reading_;
  mutable Bytes whole_;
#else
  std::shared_ptr<const uint8_t> mapping_;
#endif
};

// For a parser: parts of a file, which stay valid and resident for as long as this.
class FileParts {
 public:
  explicit FileParts(std::shared_ptr<const MappedFile> file) : file_(std::move(file)) {}

  uint64_t size() const { return file_->size(); }
  // Shorter if the file ends first.
  std::string_view at(uint64_t offset, uint64_t count);

 private:
  std::shared_ptr<const MappedFile> file_;
  std::vector<Bytes> parts_;
  uint64_t last_offset_ = 0;
};

// Only commit() replaces the file behind `path`, whose permissions stay. A pipe or device is written at once.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void write(std::span<const uint8_t> bytes) {
    write(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  void commit();

 private:
  void name_temporary();
  // Not before it is needed, since a pipe's reader would take an unused opening for an empty file.
  void open_stream();

  Path path_;
  Path temporary_;  // without one, it writes directly
  Descriptor descriptor_;
};

}  // namespace quern
