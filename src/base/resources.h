// How much of this machine the process may use.
#pragma once

#include <cstdint>
#include <optional>

#include "base/file.h"

namespace quern {

inline constexpr int most_threads = 1024;

// The physical cores in this process's affinity mask, held to its container's CPU quota.
int default_thread_count();
// `asked`, or the default for 0. Fails if it is negative or more than most_threads. In a browser, no more
// than the page can start.
int resolve_thread_count(int asked);

// Physical memory, held to the container's limit.
int64_t memory_limit();
// Seven eighths of what could be taken now without swapping, within that.
int64_t spare_memory();
// Of a GPU's free memory, what no plan counts on: the driver needs room for code and for recorded work.
inline constexpr int64_t driver_margin = int64_t{512} << 20;

struct ContainerLimits {
  std::optional<int> cpus;  // the quota, rounded up
  std::optional<int64_t> memory_bytes;
};

// On Linux: the tightest limits of this process's control groups, version 1 or 2. `root` holds proc and sys.
ContainerLimits container_limits(const Path& root = "/");

}  // namespace quern
