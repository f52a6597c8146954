// Files. Names are UTF-8 wherever they are strings.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace quern {

using Path = std::filesystem::path;

Path path_from_utf8(std::string_view text);
std::string to_utf8(const Path& path);

// A whole file, mapped read-only.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  static std::shared_ptr<MappedFile> open(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const uint8_t> data() const { return data_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_.data()), data_.size()}; }

  // A range inside the file. Its pages leave this process's resident memory when the last copy of the
  // result goes; reading them again later is still valid.
  Bytes borrow(uint64_t offset, uint64_t size) const;

 private:
  MappedFile() = default;
  std::span<const uint8_t> data_;
};

// Only commit() replaces the file behind `path`, whose permissions stay. A pipe or device is written at once.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const uint8_t> bytes);
  void write(std::string_view text) { write({reinterpret_cast<const uint8_t*>(text.data()), text.size()}); }
  void commit();

 private:
  Path path_;
  Path temporary_;
  int descriptor_ = -1;
};

}  // namespace quern
