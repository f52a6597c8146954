#include "base/machine.h"

#include <mach/mach.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include "base/resources.h"

namespace quern {

// The performance cores, where there are two kinds: a step would wait for the others.
int usable_cores() {
  for (const char* name : {"hw.perflevel0.physicalcpu", "hw.physicalcpu"}) {
    int cores = 0;
    size_t size = sizeof cores;
    if (sysctlbyname(name, &cores, &size, nullptr, 0) == 0) return cores;
  }
  return 1;
}

int startable_threads() { return most_threads; }

int64_t memory_limit() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

std::optional<int64_t> available_memory() {
  vm_statistics64_data_t pages = {};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  const host_t host = mach_host_self();
  const kern_return_t result =
      host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  mach_port_deallocate(mach_task_self(), host);
  if (result != KERN_SUCCESS) return std::nullopt;
  return (int64_t{pages.free_count} + pages.inactive_count) * sysconf(_SC_PAGESIZE);
}

}  // namespace quern
