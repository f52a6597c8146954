// The system's calls on files, behind one face. Like them, these return false, -1 or a closed descriptor when
// they fail, and last_failure() then says why.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace quern {

using Path = std::filesystem::path;

struct Failure {
  Code code;  // not_found, out_of_memory or io
  std::string reason;
};

// Of this thread's last call to the system.
Failure last_failure();

// An open file, pipe or device, which no child process inherits.
class Descriptor {
 public:
  enum class Kind : uint8_t { file, folder, stream };
  struct Status {
    Kind kind;
    int64_t size;  // of a file
  };

  // Does not wait for a named pipe's writer.
  static Descriptor for_reading(const Path& path);
  // Creates the file if need be, and follows no link to it.
  static Descriptor for_appending(const Path& path);
  // An empty file to write and read, which goes with its descriptor.
  static Descriptor nameless_in(const Path& folder);

  // Takes over a file descriptor, or on Windows a handle, of which only 32 bits count. -1 is none.
  explicit Descriptor(int native = -1) : native_(native) {}
  Descriptor(Descriptor&& other) noexcept : native_(std::exchange(other.native_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(native_, other.native_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close();
  }

  bool is_open() const { return native_ != -1; }
  int native() const { return native_; }
  std::optional<Status> status() const;

  // Some of the bytes, and none only at the file's end.
  int64_t read_at(int64_t offset, std::span<char> bytes) const;
  // The same of a stream, or nothing if no byte comes in time.
  std::optional<int64_t> read_within(int milliseconds, std::span<char> bytes) const;
  // All of them.
  bool write(std::string_view bytes) const;
  // The same, where a pipe's reader may have gone. That is a failure like any other.
  bool write_to_stream(std::string_view bytes) const;
  bool clear() const;
  bool flush_to_disk() const;
  bool close();

 private:
  int native_;
};

// Absolute, with its links followed. The file must exist.
Path real_path(const Path& path);
// Renames in one step.
bool replace_file(const Path& from, const Path& to);
// Empty unless there is a plain file, or a link to one.
std::optional<uint64_t> size_on_disk(const Path& path);

}  // namespace quern
