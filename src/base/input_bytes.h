// A file, a pipe or standard input, read at any offset.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/reporter.h"

namespace quern {

// A pipe's start is held in memory. Reading past that first copies the whole pipe to a temporary file with no
// name, unless the reader has promised not to go back.
class InputBytes {
 public:
  static constexpr int64_t held_bytes = 1 << 16;

  // "-" is standard input. The reporter can cancel a wait for a pipe.
  InputBytes(const std::string& path, Reporter reporter);

  // For messages: the path, or "standard input".
  const std::string& name() const { return name_; }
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
  struct Descriptor {
    int value = -1;
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
  };

  size_t read_file(int64_t offset, std::span<char> bytes) const;
  size_t read_pipe(std::span<char> bytes);
  void copy_pipe();

  std::string name_;
  Reporter reporter_;
  Descriptor descriptor_;
  int64_t start_ = 0;  // standard input may be a file that is partly read
  std::optional<int64_t> size_;
  std::string held_;
  int64_t piped_ = 0;
  bool pipe_ended_ = false;
  bool only_forwards_ = false;
};

}  // namespace quern
