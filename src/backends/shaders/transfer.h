// Moves bytes to and from any block, through another where the host cannot reach it.
#pragma once

#include <mutex>

#include "backends/shaders/driver.h"

namespace quern::shaders {

// Any thread may use it.
class Uploader {
 public:
  explicit Uploader(Driver& driver) : driver_(driver) {}

  void write(const Block& block, int64_t offset, int64_t bytes, const std::function<void(uint8_t*)>& fill);
  void free_stages();

 private:
  Driver& driver_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> idle_stages_;  // one for each thread that writes
};

// All of it, and slowly.
std::vector<uint8_t> download(Driver& driver, const Block& block);

}  // namespace quern::shaders
