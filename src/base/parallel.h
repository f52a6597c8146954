#pragma once

#include <cstdint>
#include <functional>

namespace quern {

// Runs work(index, worker) for each index below `count` on short-lived threads: for loading and converting,
// not for kernels. Worker 0 is the calling thread. The first exception stops the rest and is rethrown.
void parallel_for(int threads, int64_t count, const std::function<void(int64_t index, int worker)>& work);

}  // namespace quern
