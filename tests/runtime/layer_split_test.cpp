#include "runtime/layer_split.h"

#include "runtime/instance.h"
#include "support/graph_runner.h"

namespace quern {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

ir::Value times(ir::Value x, const char* name) {
  return x * x.builder->add(ir::Weight{name, &format::f32, ir::Kind::floats, {32}});
}

TEST(LayerStarts, FollowTheFirstNumberInAWeightsName) {
  ir::Builder builder;
  ir::Value x = builder.add(ir::Input{"x", ir::Kind::floats, {2, 1, 32}});
  x = times(times(times(x, "stem2.weight"), "enc.0.conv.1"), "enc.0.conv.2");
  const ir::Value second = times(x, "enc.1.weight");
  const ir::Value third = times(times(second, "norm"), "dec.1.weight");
  const ir::Value fourth = times(third, "dec.10");
  EXPECT_THAT(layer_starts(builder.finish({times(fourth, "output.weight")})),
              ElementsAre(0, second.id, third.id, fourth.id));
}

TEST(LayerStarts, NeverDivideTheUsesOfACache) {
  ir::Builder builder;
  const ir::Value x = times(builder.add(ir::Input{"x", ir::Kind::floats, {2, 1, 32}}), "blk.0");
  const ir::Value indices = builder.add(ir::Input{"indices", ir::Kind::indices, {2}});
  const ir::Value cache = apply(ir::KvWrite{}, builder.add(ir::KvCache{{1, 1, 32}}), x, x, indices);
  const ir::Value last =
      times(apply(ir::Attention{1}, times(x, "blk.1"), cache, indices, indices, indices), "blk.2");
  EXPECT_THAT(layer_starts(builder.finish({last})), ElementsAre(0, last.id));
}

// The outputs are a softmax and its exponential.
std::vector<float> run_without_first_output(const char* device, const char* disable) {
  ir::Builder builder;
  const ir::Value shares = softmax(builder.add(ir::Input{"x", ir::Kind::floats, {1, 2}}));
  const Target target =
      open_target(device, {.backend_path = {test_plugins() / "gpu", plugins()}, .disable = disable});
  Instance instance(load_program(target, builder.finish({shares, exp(shares)}), MemoryTensors(), 1, {}), {},
                    1);
  const std::array<float, 2> x = {0, -1000};
  std::vector<float> y(2);
  instance.run({}, std::array<const void*, 1>{x.data()}, std::array<void*, 2>{nullptr, y.data()});
  return y;
}

TEST(Outputs, OnlyThoseThatStayInADevicesOwnMemoryMayBeLeftOut) {
  EXPECT_THAT(run_without_first_output("gpu", ""), ElementsAre(testing::FloatEq(std::exp(1.0F)), 1));
  EXPECT_THAT(failure_of(Code::invalid_argument, [] { run_without_first_output("cpu", ""); }),
              HasSubstr("cannot be left out"));
  EXPECT_THAT(failure_of(Code::invalid_argument, [] { run_without_first_output("gpu", "unary"); }),
              HasSubstr("cannot be left out"));
}

}  // namespace
}  // namespace quern
