#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/resources.h"

namespace quern {
namespace {

// A file's leading numbers. "max" and -1, which mean no limit, end the list.
std::vector<int64_t> numbers_in(const Path& file) {
  std::vector<int64_t> numbers;
  std::ifstream stream(file);
  for (int64_t number = 0; stream >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void read_limits(const Path& group, ContainerLimits& limits) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    for (const int64_t bytes : numbers_in(group / file)) tighten(limits.memory_bytes, bytes);
  }
  std::vector<int64_t> quota_and_period;
  for (const char* file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const int64_t number : numbers_in(group / file)) quota_and_period.push_back(number);
  }
  if (quota_and_period.size() == 2) {
    const int64_t cpus = divide_up(quota_and_period[0], quota_and_period[1]);
    tighten(limits.cpus, static_cast<int>(std::min<int64_t>(cpus, most_threads)));
  }
}

int allowed_cores() {
  std::vector<cpu_set_t> mask(8);
  const size_t mask_bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, mask_bytes, mask.data()) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  std::set<size_t> cores;
  for (size_t cpu = 0; cpu < mask_bytes * 8; ++cpu) {
    if (!CPU_ISSET_S(cpu, mask_bytes, mask.data())) continue;
    std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    size_t first_sibling = 0;
    cores.insert(siblings >> first_sibling ? first_sibling : cpu);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

ContainerLimits container_limits(const Path& root) {
  ContainerLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    // A container sees its own group as the mount's top, whatever the path says, so every level is read.
    Path group = root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1);
    read_limits(group, limits);
    for (const Path& level : Path(line.substr(second + 1)).relative_path())
      read_limits(group /= level, limits);
  }
  return limits;
}

int usable_cores() { return std::min(allowed_cores(), container_limits().cpus.value_or(most_threads)); }

int startable_threads() { return most_threads; }

int64_t memory_limit() {
  const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(physical, container_limits().memory_bytes.value_or(physical));
}

std::optional<int64_t> available_memory() {
  std::ifstream facts("/proc/meminfo");
  int64_t kibibytes = 0;
  for (std::string word; facts >> word;) {
    if (word == "MemAvailable:" && facts >> kibibytes) return kibibytes << 10;
  }
  return std::nullopt;
}

}  // namespace quern
