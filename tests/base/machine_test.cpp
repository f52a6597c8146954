#include <sched.h>

#include "base/page_buffer.h"
#include "base/processor.h"
#include "base/resources.h"
#include "support/helpers.h"

namespace quern {
namespace {

using testing::HasSubstr;

std::string best_of(const std::vector<CpuVariant>& variants) {
  return std::string(std::ranges::find(variants, "", &CpuVariant::obstacle)->name);
}

std::string best(const X86Registers& registers) { return best_of(x86_variants(registers)); }

TEST(CpuVariants, FollowTheProcessorAndTheOperatingSystem) {
  constexpr uint32_t avx = 1U << 28;
  constexpr uint32_t avx_fma_f16c = avx | 1U << 12 | 1U << 29;
  constexpr uint32_t avx2 = 1U << 5;
  constexpr uint32_t avx512 = avx2 | 1U << 16 | 1U << 17 | 1U << 30 | 1U << 31;
  EXPECT_EQ(best({}), "baseline");
  EXPECT_EQ(best({avx, 0, 0, 0, 0x07}), "baseline");
  EXPECT_EQ(best({avx_fma_f16c, avx2, 0, 0, 0x07}), "avx2");
  EXPECT_EQ(best({avx_fma_f16c, avx2, 0, 1U << 4, 0x07}), "avxvnni");
  EXPECT_EQ(best({avx_fma_f16c, avx512, 0, 0, 0xE7}), "avx512bw");
  EXPECT_EQ(best({avx_fma_f16c, avx2 | 1U << 16, 0, 0, 0xE7}), "avx2");
  EXPECT_EQ(best({avx_fma_f16c, avx512, 1U << 11, 0, 0xE7}), "avx512");
  EXPECT_EQ(best({avx_fma_f16c, avx512, 1U << 11, 0, 0x07}), "avx2");
  EXPECT_EQ(best({avx_fma_f16c, avx512, 1U << 11, 1U << 4, 0x03}), "baseline");
  EXPECT_EQ(x86_variants({avx_fma_f16c, avx2, 0, 0, 0x03})[4].obstacle,
            "the operating system has not enabled AVX");
  EXPECT_EQ(x86_variants({avx, 0, 0, 0, 0x07})[4].obstacle, "the processor lacks AVX2, FMA, F16C");

  X86Registers xeon = {avx_fma_f16c, avx512, 1U << 11, 0, 0x600E7, 3U << 24, true};
  EXPECT_EQ(best(xeon), "amx");
  xeon.tiles_granted = false;
  EXPECT_EQ(best(xeon), "avx512");
  EXPECT_EQ(x86_variants(xeon)[0].obstacle, "the operating system has not granted AMX's tiles");
}

TEST(CpuVariants, FollowAnArmProcessor) {
  EXPECT_EQ(best_of(arm_variants({})), "neon");
  EXPECT_EQ(best_of(arm_variants({.dot_product = true})), "dotprod");
  EXPECT_EQ(best_of(arm_variants({.dot_product = true, .byte_matrices = true})), "i8mm");
  EXPECT_EQ(best_of(arm_variants({.byte_matrices = true})), "neon");
}

TEST(ContainerLimits, Version2TakesTheTightestLevel) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/pods/one\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "150000 100000\n");
  root.write("sys/fs/cgroup/pods/memory.max", "max\n");
  root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/one/memory.max", "4096\n");
  EXPECT_EQ(container_limits(root.path()).cpus, 2);
  EXPECT_EQ(container_limits(root.path()).memory_bytes, 4096);
}

TEST(ContainerLimits, Version1AsDockerMountsIt) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(container_limits(root.path()).cpus, std::nullopt);
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
  EXPECT_EQ(container_limits(root.path()).cpus, 2);
  EXPECT_EQ(container_limits(root.path()).memory_bytes, 8192);
}

TEST(Threads, TheDefaultHonoursAffinity) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(default_thread_count(), 1);
  sched_setaffinity(0, sizeof before, &before);
  EXPECT_THAT(failure_of(Code::invalid_argument, [] { resolve_thread_count(-1); }), HasSubstr("-1 threads"));
}

TEST(PageBuffer, WhatIsAlreadyHeldCounts) {
  EXPECT_THAT(
      failure_of(Code::out_of_memory, [] { const PageBuffer buffer(4096, "a test", memory_limit() - 100); }),
      HasSubstr("4,096 bytes are needed and 100 are left"));
}

TEST(PageBuffer, MoreThanThereIsFailsWithTheBytesNeeded) {
  EXPECT_THAT(failure_of(Code::out_of_memory, [] { const PageBuffer buffer(int64_t{1} << 50, "a test"); }),
              HasSubstr("1,125,899,906,842,624 bytes are needed"));
}

}  // namespace
}  // namespace quern
