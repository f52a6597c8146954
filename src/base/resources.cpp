#include "base/resources.h"

#include <sched.h>
#include <unistd.h>

#ifdef __EMSCRIPTEN__
#include <emscripten.h>
#include <emscripten/heap.h>
#include <emscripten/threading.h>
#endif

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"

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

#ifdef __EMSCRIPTEN__
// A page starts its workers before the module, if it can have any.
int startable_threads() {
  return emscripten_has_threading_support() != 0 ? MAIN_THREAD_EM_ASM_INT(return Module["threads"]) : 1;
}

int allowed_cores() { return startable_threads(); }
int64_t physical_memory() { return static_cast<int64_t>(emscripten_get_heap_max()); }
#else
int startable_threads() { return most_threads; }
int64_t physical_memory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

// Two hardware threads of one core share its multipliers and its path to memory, so they count once.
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
#endif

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

int default_thread_count() {
  return std::clamp(allowed_cores(), 1, container_limits().cpus.value_or(most_threads));
}

int resolve_thread_count(int asked) {
  if (asked < 0 || asked > most_threads) {
    fail(Code::invalid_argument, "cannot use {} threads: give 1 to {}, or 0 for the default", asked,
         most_threads);
  }
  return asked == 0 ? default_thread_count() : std::min(asked, startable_threads());
}

int64_t memory_limit() {
  const int64_t physical = physical_memory();
  return std::min(physical, container_limits().memory_bytes.value_or(physical));
}

int64_t spare_memory() {
  std::ifstream facts("/proc/meminfo");
  int64_t kibibytes = 0;
  for (std::string word; facts >> word;) {
    if (word == "MemAvailable:" && facts >> kibibytes)
      return std::min(kibibytes << 10, memory_limit()) / 8 * 7;
  }
  return memory_limit() / 8 * 7;
}

}  // namespace quern
