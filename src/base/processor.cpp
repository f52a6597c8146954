#include "base/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <array>
#include <cstring>

namespace quern {
namespace {

// eax, ebx, ecx and edx; zeros for a leaf that the processor lacks.
std::array<uint32_t, 4> cpuid([[maybe_unused]] uint32_t leaf, [[maybe_unused]] uint32_t subleaf = 0) {
  std::array<uint32_t, 4> result = {};
#ifdef __x86_64__
  __get_cpuid_count(leaf, subleaf, &result[0], &result[1], &result[2], &result[3]);
#endif
  return result;
}

#ifdef __wasm__
constexpr const char* unnamed_processor = "WebAssembly";
#else
constexpr const char* unnamed_processor = "CPU";
#endif

struct Feature {
  std::string_view name;
  uint32_t X86Registers::* word;
  int bit;
};

constexpr uint64_t avx_state = 0x06;
constexpr uint64_t avx512_state = 0xE6;

std::string obstacle(const X86Registers& registers, std::vector<Feature> features, uint64_t state) {
  features.insert(features.begin(), {{"AVX", &X86Registers::leaf1_ecx, 28},
                                     {"AVX2", &X86Registers::leaf7_ebx, 5},
                                     {"FMA", &X86Registers::leaf1_ecx, 12},
                                     {"F16C", &X86Registers::leaf1_ecx, 29}});
  std::string missing;
  for (const Feature& feature : features) {
    if ((registers.*feature.word >> feature.bit & 1) != 0) continue;
    missing.append(missing.empty() ? "the processor lacks " : ", ").append(feature.name);
  }
  if (!missing.empty() || (registers.xcr0 & state) == state) return missing;
  return std::string("the operating system has not enabled ") + (state == avx_state ? "AVX" : "AVX-512");
}

}  // namespace

X86Registers X86Registers::of_this_processor() {
  const auto leaf7 = cpuid(7);
  X86Registers registers{cpuid(1)[2], leaf7[1], leaf7[2], leaf7[0] >= 1 ? cpuid(7, 1)[0] : 0};
#ifdef __x86_64__
  if ((registers.leaf1_ecx & bit_OSXSAVE) != 0) {  // without it, XGETBV faults
    uint32_t low = 0;
    uint32_t high = 0;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    registers.xcr0 = uint64_t{high} << 32 | low;
  }
#endif
  return registers;
}

std::vector<CpuVariant> cpu_variants(const X86Registers& registers) {
  const std::vector<Feature> avx512bw = {{"AVX512F", &X86Registers::leaf7_ebx, 16},
                                         {"AVX512DQ", &X86Registers::leaf7_ebx, 17},
                                         {"AVX512BW", &X86Registers::leaf7_ebx, 30},
                                         {"AVX512VL", &X86Registers::leaf7_ebx, 31}};
  std::vector<Feature> avx512 = avx512bw;
  avx512.push_back({"AVX512-VNNI", &X86Registers::leaf7_ecx, 11});
  return {{"avx512", obstacle(registers, avx512, avx512_state)},
          {"avx512bw", obstacle(registers, avx512bw, avx512_state)},
          {"avxvnni", obstacle(registers, {{"AVX-VNNI", &X86Registers::leaf7_1_eax, 4}}, avx_state)},
          {"avx2", obstacle(registers, {}, avx_state)},
          {"baseline", ""}};
}

std::string processor_name() {
  std::array<char, 49> brand = {};
  for (uint32_t part = 0; part < 3; ++part) {
    std::memcpy(&brand[part * 16], cpuid(0x80000002 + part).data(), 16);
  }
  const std::string name = brand.data();
  const size_t first = name.find_first_not_of(' ');
  return first == std::string::npos ? unnamed_processor
                                    : name.substr(first, name.find_last_not_of(' ') + 1 - first);
}

}  // namespace quern
