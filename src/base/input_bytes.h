// A file, a pipe or a caller's bytes, read at any offset.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/descriptor.h"
#include "base/reporter.h"

namespace quern {

// The first that is set of `path`, `read` and `bytes`.
struct InputSource {
  std::optional<std::string> path;
  // Counts as a pipe. It waits for some bytes and returns their number, or 0 at the end.
  std::function<size_t(std::span<char>)> read;
  std::string_view bytes;  // borrowed
  std::string name;        // for messages; by default the path
};

// A pipe's start is held in memory. Reading past that first copies the whole pipe to a temporary file with no
// name, unless the reader has promised not to go back.
class InputBytes {
 public:
  static constexpr int64_t held_bytes = 1 << 16;

  // The reporter can cancel a wait for a named pipe.
  InputBytes(InputSource source, Reporter reporter);

  const std::string& name() const { return source_.name; }
  const std::optional<std::string>& path() const { return source_.path; }
  // "NAME `problem`"
  void warn(std::string_view problem) const { reporter_.warn(fmt::format("{} {}", name(), problem)); }
  // Fills `bytes`, unless the input ends first. Returns how many it wrote.
  size_t read(int64_t offset, std::span<char> bytes);
  std::string read(int64_t offset, size_t most);
  int64_t size();
  // Nothing for a pipe that has not been copied.
  std::optional<int64_t> known_size() const { return size_; }
  // Promises that each read starts where the last one ended, or among the held bytes, and that size() is not
  // called.
  void only_forwards() { only_forwards_ = true; }

 private:
  size_t read_file(int64_t offset, std::span<char> bytes) const;
  size_t read_some(std::span<char> bytes);
  size_t read_pipe(std::span<char> bytes);
  void copy_pipe();

  InputSource source_;
  Reporter reporter_;
  Descriptor descriptor_;
  std::optional<int64_t> size_;
  std::string held_;
  int64_t piped_ = 0;
  bool pipe_ended_ = false;
  bool only_forwards_ = false;
};

}  // namespace quern
