#include "backends/cpu/executor.h"

#include <thread>

#include "support/helpers.h"

namespace quern::cpu {
namespace {

// The counts are plain integers, so that ThreadSanitizer sees any unit that is not ordered after its inputs.
TEST(Executor, EachUnitRunsOnceAndAfterEarlierPhases) {
  for (const int threads : {1, 2, 7, 64}) {
    std::mt19937 random(threads);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    std::vector<std::vector<int>> runs(40);
    std::vector<Step> steps(runs.size());
    std::atomic<int> early = 0;
    int round = 0;
    for (size_t index = 0; index < steps.size(); ++index) {
      runs[index].resize(below(3) == 0 ? below(2) : below(50));
      const Work work = {std::ssize(runs[index]), below(3) == 0 ? 1 : 1 << 24, 1 + below(20), -1,
                         below(2) == 0};
      steps[index].phase = index == 0 ? 0 : steps[index - 1].phase + static_cast<int>(below(2));
      steps[index].work = [work](const Frame&) { return work; };
      steps[index].run = [&, index](const Frame&, Range units, uint8_t*) {
        for (size_t before = 0; steps[before].phase < steps[index].phase; ++before) {
          early += std::ranges::any_of(runs[before], [&](int count) { return count != round; }) ? 1 : 0;
        }
        std::this_thread::yield();
        for (int64_t unit = units.begin; unit < units.end; ++unit) ++runs[index][unit];
      };
    }
    Executor executor(steps, std::make_shared<Team>(threads), nullptr, 0);
    for (round = 1; round <= 3; ++round) {
      executor.run({});
      for (const std::vector<int>& counts : runs) ASSERT_THAT(counts, testing::Each(round)) << threads;
    }
    EXPECT_EQ(early, 0) << threads;
  }
}

// Each unit waits for all the others, which can end only if every thread, asleep or not, takes one.
TEST(Executor, EveryHelperWakesAndHasItsOwnWorkspace) {
  constexpr int threads = 4;
  std::atomic<int> arrived = 0;
  std::vector<uint8_t> workspaces(threads);
  const std::vector<Step> steps = {{.work = [](const Frame&) { return Work{threads, 1 << 24, 1}; },
                                    .run =
                                        [&](const Frame&, Range, uint8_t* workspace) {
                                          ++*workspace;
                                          for (++arrived; arrived % threads != 0;) std::this_thread::yield();
                                        }}};
  Executor executor(steps, std::make_shared<Team>(threads), workspaces.data(), 1);
  executor.run({});
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  executor.run({});
  EXPECT_THAT(workspaces, testing::Each(2));
}

TEST(Executor, ARunWithNoWorkEnds) {
  bool ran = false;
  const std::vector<Step> steps = {{.work = [](const Frame&) { return Work{}; },
                                    .run = [&](const Frame&, Range, uint8_t*) { ran = true; }}};
  Executor(steps, std::make_shared<Team>(3), nullptr, 0).run({});
  EXPECT_FALSE(ran);
}

}  // namespace
}  // namespace quern::cpu
