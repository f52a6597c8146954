// What is kept on disk for one device and driver: the self-test's verdicts and the driver's pipelines.
// docs/vulkan.md has the format.
#pragma once

#include "backends/shaders/trials.h"
#include "backends/vulkan/adapter.h"
#include "base/file.h"

namespace quern::vulkan {

struct Cached {
  shaders::Verdicts verdicts;
  std::vector<uint8_t> pipelines;
};

class CacheFile {
 public:
  // With no folder, nothing is read or written.
  CacheFile(const Path& folder, const Adapter& adapter);

  // Gives nothing if there is no file yet, or if it was made for other shaders. Nor for a damaged one, and
  // then it warns.
  Cached read(const Reporter& reporter) const;
  void write(const Cached& contents) const;

  Path path;

 private:
  uint32_t shaders_checksum_ = 0;
};

}  // namespace quern::vulkan
