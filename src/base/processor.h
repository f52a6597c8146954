// What this processor can do.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace quern {

// The registers that decide which instructions may run.
struct X86Registers {
  uint32_t leaf1_ecx = 0;
  uint32_t leaf7_ebx = 0;
  uint32_t leaf7_ecx = 0;
  uint32_t leaf7_1_eax = 0;
  uint64_t xcr0 = 0;  // the register sets that the OS saves
  uint32_t leaf7_edx = 0;
  bool tiles_granted = false;  // to this process
};

struct ArmFeatures {
  bool dot_product = false;
  bool byte_matrices = false;
};

struct CpuVariant {
  std::string_view name;
  std::string obstacle;  // why it cannot run; empty if it can
};

// Every variant of the CPU backend for an architecture, best first.
std::vector<CpuVariant> x86_variants(const X86Registers& registers);
std::vector<CpuVariant> arm_variants(const ArmFeatures& features);
// For this processor. AMX's tiles are asked for only if wanted, since the grant changes the whole process.
std::vector<CpuVariant> cpu_variants(bool wants_tiles = true);

std::string processor_name();

// Tells the core that this thread is waiting in a loop.
inline void spin_pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // most cores take no time over `yield`
#endif
}

}  // namespace quern
