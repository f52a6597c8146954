#include "base/machine.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "base/resources.h"
#include "base/windows/win32.h"

namespace quern {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status = {sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

// Of this process's group of at most 64 hardware threads, which its threads do not leave on Windows 10.
int usable_cores() {
  DWORD size = 0;
  GetLogicalProcessorInformation(nullptr, &size);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(size /
                                                          sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  if (GetLogicalProcessorInformation(parts.data(), &size) == 0 ||
      GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) == 0 || allowed == 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  return static_cast<int>(std::ranges::count_if(parts, [&](const auto& part) {
    return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
  }));
}

int startable_threads() { return most_threads; }

int64_t memory_limit() { return static_cast<int64_t>(memory_status().ullTotalPhys); }

// Memory is promised when it is reserved, so what can still be promised counts too.
std::optional<int64_t> available_memory() {
  const MEMORYSTATUSEX status = memory_status();
  return std::min(status.ullAvailPhys, status.ullAvailPageFile);
}

}  // namespace quern
