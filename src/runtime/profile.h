// Which kernels ran, and for how long.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/file.h"
#include "runtime/part.h"

namespace quern {

// Any number of instances and threads may share one.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;
  // Later events still count in the totals.
  static constexpr size_t most_traced_events = 500'000;

  struct Total {
    std::string device;
    std::string kernel;
    int32_t role = QUERN_ROLE_KERNEL;  // a fusion's or a layout's time is also its kernel's
    int64_t calls = 0;
    int64_t nanoseconds = 0;  // summed over threads
  };

  struct Summary {
    std::vector<Total> totals;  // longest first
    int64_t run_nanoseconds = 0;
    int64_t untraced_events = 0;
  };

  // Call when a part's run, begun at `start`, has just ended.
  void add_run(const ir::Graph& graph, const Part& part, quern_plugin_instance* instance,
               Clock::time_point start);
  void clear();
  Summary summary() const;
  // In the Trace Event format, which Perfetto opens.
  void write_trace(const Path& path) const;

 private:
  struct Event {
    size_t total;
    ir::Id node;
    std::string_view op;
    int32_t track;
    int64_t begin, end;
  };

  size_t total_for(const Device& device, int32_t kernel);

  mutable std::mutex mutex_;
  Clock::time_point origin_ = Clock::now();
  Summary summary_;
  std::map<std::string, std::vector<int64_t>, std::less<>> totals_by_device_;  // for each kernel, or -1
  std::vector<Event> events_;
};

}  // namespace quern
