// What this processor can do.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace quern {

// The registers that decide which instructions may run. All zero on other architectures.
struct X86Registers {
  uint32_t leaf1_ecx = 0;
  uint32_t leaf7_ebx = 0;
  uint32_t leaf7_ecx = 0;
  uint32_t leaf7_1_eax = 0;
  uint64_t xcr0 = 0;  // the register sets that the OS saves

  static X86Registers of_this_processor();
};

struct CpuVariant {
  std::string_view name;
  std::string obstacle;  // why it cannot run; empty if it can
};

// Every variant of the CPU backend, best first.
std::vector<CpuVariant> cpu_variants(const X86Registers& registers = X86Registers::of_this_processor());

std::string processor_name();

// Tells the core that this thread is waiting in a loop.
inline void spin_pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace quern
