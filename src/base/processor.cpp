#include "base/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(_WIN32)
#include <windows.h>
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
#elif defined(__aarch64__)
constexpr const char* unnamed_processor = "Arm64 CPU";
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

#ifdef __x86_64__
constexpr uint64_t tile_state = 0x60000;

// Their 8 KiB enlarge every signal's frame, so Linux lends them only to a process that asks.
bool ask_for_tiles() {
  [[maybe_unused]] constexpr int tile_data = 18;
#ifdef __linux__
  constexpr int request_permission = 0x1023;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#elif defined(_WIN32)
  return (GetEnabledXStateFeatures() >> tile_data & 1) != 0;
#else
  return false;
#endif
}

X86Registers this_processor(bool wants_tiles) {
  const auto leaf7 = cpuid(7);
  X86Registers registers{cpuid(1)[2], leaf7[1], leaf7[2], leaf7[0] >= 1 ? cpuid(7, 1)[0] : 0, 0, leaf7[3]};
  if ((registers.leaf1_ecx & bit_OSXSAVE) != 0) {  // without it, XGETBV faults
    uint32_t low = 0;
    uint32_t high = 0;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    registers.xcr0 = uint64_t{high} << 32 | low;
  }
  registers.tiles_granted = wants_tiles && (registers.xcr0 & tile_state) == tile_state && ask_for_tiles();
  return registers;
}
#elif defined(__aarch64__)
ArmFeatures this_processor() {
#ifdef __linux__
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#elif defined(__APPLE__)
  const auto has = [](const char* name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
  };
  return {has("hw.optional.arm.FEAT_DotProd"), has("hw.optional.arm.FEAT_I8MM")};
#else
  return {};
#endif
}
#endif

}  // namespace

std::vector<CpuVariant> x86_variants(const X86Registers& registers) {
  const std::vector<Feature> avx512bw = {{"AVX512F", &X86Registers::leaf7_ebx, 16},
                                         {"AVX512DQ", &X86Registers::leaf7_ebx, 17},
                                         {"AVX512BW", &X86Registers::leaf7_ebx, 30},
                                         {"AVX512VL", &X86Registers::leaf7_ebx, 31}};
  std::vector<Feature> avx512 = avx512bw;
  avx512.push_back({"AVX512-VNNI", &X86Registers::leaf7_ecx, 11});
  std::vector<Feature> amx = avx512;
  amx.push_back({"AMX-TILE", &X86Registers::leaf7_edx, 24});
  amx.push_back({"AMX-INT8", &X86Registers::leaf7_edx, 25});
  std::string no_amx = obstacle(registers, amx, avx512_state);
  if (no_amx.empty() && !registers.tiles_granted) no_amx = "the operating system has not granted AMX's tiles";
  return {{"amx", no_amx},
          {"avx512", obstacle(registers, avx512, avx512_state)},
          {"avx512bw", obstacle(registers, avx512bw, avx512_state)},
          {"avxvnni", obstacle(registers, {{"AVX-VNNI", &X86Registers::leaf7_1_eax, 4}}, avx_state)},
          {"avx2", obstacle(registers, {}, avx_state)},
          {"baseline", ""}};
}

std::vector<CpuVariant> arm_variants(const ArmFeatures& features) {
  const std::string no_dot = features.dot_product ? "" : "the processor lacks DotProd";
  return {{"i8mm", features.byte_matrices ? no_dot : "the processor lacks I8MM"},
          {"dotprod", no_dot},
          {"neon", ""},
          {"baseline", ""}};
}

std::vector<CpuVariant> cpu_variants([[maybe_unused]] bool wants_tiles) {
#ifdef __x86_64__
  return x86_variants(this_processor(wants_tiles));
#elif defined(__aarch64__)
  return arm_variants(this_processor());
#else
  return {{"baseline", ""}};
#endif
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
