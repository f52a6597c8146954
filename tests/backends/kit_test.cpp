#include "backends/kit/fusion.h"
#include "backends/kit/schedule.h"
#include "support/graph_runner.h"

namespace quern::kit {
namespace {

std::vector<Group> fuse(const ir::Graph& graph, std::string_view without = "") {
  KernelTable table;
  add_fusions(table, "matmul");
  std::vector<uint8_t> off;
  for (const quern_plugin_kernel& row : table.rows()) off.push_back(row.name == without ? 1 : 0);
  return fuse(graph, Switches(table, off.data()));
}

TEST(Fusion, AGatedLayerIsTwoProducts) {
  Sample test;
  const ir::Value x = test.input({3, 32});
  const ir::Value gate = test.weight(format::q4_0, {64, 32});
  const ir::Value up = test.weight(format::q4_0, {64, 32});
  const ir::Value down = test.weight(format::q4_0, {32, 64});
  const ir::Value hidden = silu(matmul(x, gate)) * matmul(x, up);
  const std::vector<Group> groups = fuse(test.builder.finish({x + matmul(hidden, down)}));

  ASSERT_EQ(groups.size(), 6);  // four sources
  EXPECT_EQ(groups[4].result, hidden.id);
  EXPECT_EQ(groups[4].epilogue.activation, ir::Unary::Function::silu);
  EXPECT_EQ(groups[4].epilogue.multiplier, up.id);
  EXPECT_EQ(groups[5].epilogue.residual, x.id);
  EXPECT_EQ(fuse(test.builder.finish({hidden}), "fuse.matmul.gate").size(), 4 + 3 + 1);
}

TEST(Fusion, AValueThatOthersNeedIsKept) {
  Sample test;
  const ir::Value x = test.input({3, 32});
  const ir::Value product = matmul(x, test.weight(format::f16, {8, 32}));
  const std::vector<Group> groups = fuse(test.builder.finish({silu(product), product}));
  ASSERT_EQ(groups.size(), 4);
  EXPECT_EQ(groups[3].head, groups[3].result);
}

TEST(Schedule, StepsWaitOnlyForRealDependencies) {
  const std::vector<Access> steps = {{{}, {0}}, {{0}, {1}}, {{0}, {2}}, {{}, {3}}, {{1, 2}, {4}}, {{}, {0}}};
  EXPECT_THAT(assign_phases(steps, 5), testing::ElementsAre(0, 1, 1, 0, 2, 2));
}

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
  std::vector<Access> steps = {{{}, {0}}};
  for (int buffer = 1; buffer < 10; ++buffer) steps.push_back({{buffer - 1}, {buffer}});
  EXPECT_EQ(plan_memory(steps, assign_phases(steps, 10), std::vector<int64_t>(10, 100), 64).bytes, 256);
}

TEST(MemoryPlan, LiveBuffersNeverOverlap) {
  for (uint32_t seed = 0; seed < 50; ++seed) {
    Random random(seed);
    std::vector<Access> steps = {{{}, {0}}};
    std::vector<int64_t> sizes = {1};
    for (int buffer = 1; buffer < 40; ++buffer) {
      steps.push_back(
          {{static_cast<int>(random.below(buffer)), static_cast<int>(random.below(buffer))}, {buffer}});
      sizes.push_back(1 + random.below(1000));
    }
    const std::vector<int> phases = assign_phases(steps, sizes.size());
    const MemoryPlan plan = plan_memory(steps, phases, sizes, 64);
    std::vector<int> last = phases;
    for (size_t step = 0; step < steps.size(); ++step) {
      for (const int buffer : steps[step].reads) last[buffer] = std::max(last[buffer], phases[step]);
    }
    for (size_t a = 0; a < sizes.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % 64, 0);
      ASSERT_LE(plan.offsets[a] + sizes[a], plan.bytes);
      for (size_t b = 0; b < a; ++b) {
        ASSERT_TRUE(last[a] < phases[b] || last[b] < phases[a] ||
                    plan.offsets[a] + sizes[a] <= plan.offsets[b] ||
                    plan.offsets[b] + sizes[b] <= plan.offsets[a]);
      }
    }
  }
}

}  // namespace
}  // namespace quern::kit
