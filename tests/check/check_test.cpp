#include <cmath>

#include "check/case_file.h"
#include "check/suite.h"
#include "check/verify.h"
#include "ir/serialise.h"
#include "support/graph_runner.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Target wrong_device() {
  return open_target("wrong", {.backend_path = {test_plugins() / "wrong", plugins()}});
}

TEST(Compare, JudgesTheLargestErrorBesideItsOwnRow) {
  const ir::Type type = {.shape = {100, 64}};
  Array expected = {std::vector<float>(6400, 1)};
  expected.floats[0] = 1000;  // an outlier must not excuse other rows
  Array actual = expected;
  actual.floats[4000] = 1.5F;
  const Difference difference = compare(actual, expected, type);
  EXPECT_NEAR(difference.error, 0.43, 0.01);
  EXPECT_THAT(describe(difference, 0.1, type), HasSubstr("at [62, 32] it gave 1.5 for 1"));
  for (const float wrong : {NAN, INFINITY}) {
    actual.floats[9] = wrong;
    EXPECT_EQ(compare(actual, expected, type).error, INFINITY);
    EXPECT_EQ(compare(expected, actual, type).error, INFINITY);
    EXPECT_EQ(compare(actual, actual, type).error, 0);
  }
}

TEST(Suite, EachGraphSurvivesItsBytesAndEachOpIsThere) {
  std::set<std::string> ops;
  for (const Recipe& recipe : all_recipes()) {
    if (recipe.use == Recipe::Use::timed) continue;
    const ir::Graph graph = recipe.make(0).graph;
    ASSERT_EQ(serialise(ir::deserialise(serialise(graph))), serialise(graph)) << recipe.name;
    bool is_about_its_op = recipe.op == random_graphs;
    for (ir::Id id = 0; id < graph.size(); ++id) is_about_its_op |= full_name_of(graph[id].op) == recipe.op;
    EXPECT_TRUE(is_about_its_op) << recipe.op << ", " << recipe.name;
    ops.insert(recipe.op.substr(0, recipe.op.find('.')));
  }
  EXPECT_EQ(ops.size(), ir::all_ops().size() + 1);
}

// Seeded case files depend on these.
TEST(Random, ItsSequencesNeverChange) {
  EXPECT_THAT(Random(2).exact_floats(3, 2), testing::ElementsAre(-85 / 64.0F, 49 / 64.0F, -127 / 64.0F));
  const std::vector<uint8_t> block = Random(1).weights(format::q4_0, 32);
  EXPECT_THAT(std::vector(block.begin(), block.begin() + 5), testing::ElementsAre(243, 19, 140, 72, 255));
}

TEST(Verify, NamesASoftmaxThatIsWrongOnlyOnLongRows) {
  Sample test;
  const ir::Value x = test.input({2, 32});
  const ir::Value narrow = softmax(matmul(x, test.weight(format::f16, {1024, 32})));
  const ir::Value wide = softmax(matmul(narrow, test.weight(format::f16, {1100, 1024})));
  const Case model = test.finish(std::array{matmul(wide, test.weight(format::f16, {8, 1100}))});
  const TemporaryFolder folder;
  const Path file = folder.path() / "case.gguf";
  const std::string report = verify({model.graph, {}, model.runs}, model.weights, wrong_device(),
                                    open_device("reference"), {file}, {});
  EXPECT_THAT(report, AllOf(HasSubstr(R"("passed":false)"), HasSubstr(fmt::format("%{} = softmax(", wide.id)),
                            HasSubstr(R"("kernels":["softmax"])"), HasSubstr(R"("shape":[2,1100])")));

  const Case replay = read_case(file);
  const std::vector<Outputs> expected = run_case(replay, open_device("reference"), 1);
  const auto outcome = [&](const Target& target) {
    return judge(replay, target, [&]() -> auto& { return expected; }, 2, false).outcome;
  };
  EXPECT_EQ(outcome(wrong_device()), Judgement::Outcome::failed);
  EXPECT_EQ(outcome(open_device("cpu")), Judgement::Outcome::passed);
}

TEST(Judge, AllowsForTheRoundingOfBothProductsInAGate) {
  Sample test;
  test.data = Data::real;
  const ir::Value x = test.input({3, 64}, test.random.floats(192));
  const ir::Value gate = silu(matmul(x, test.weight(format::f16, {64, 64})));
  const Case both = test.finish(std::array{gate * matmul(x, test.weight(format::q8_0, {64, 64}))});
  const std::vector<Outputs> expected = run_case(both, open_device("reference"), 1);
  const Judgement judgement = judge(both, open_device("cpu"), [&]() -> auto& { return expected; }, 2, false);
  EXPECT_EQ(judgement.reason, "");
  EXPECT_GT(judgement.error, tolerance_for(0, Data::real));
}

TEST(CaseFile, ASmallFileThatAsksForHugeValuesIsRefused) {
  Sample test;
  const ir::WindowAxis axis = {65536, 1, 65535, 0};
  const ir::Value x = test.input({8, 1, 1, 1});
  const TemporaryFolder folder;
  write_case(test.finish(std::array{apply(ir::Pool{{}, {axis, axis}}, x)}), {}, "",
             folder.path() / "case.gguf");
  EXPECT_THAT(failure_of(Code::out_of_memory, [&] { read_case(folder.path() / "case.gguf"); }),
              HasSubstr("more memory"));
}

TEST(CaseFile, KeepsRealAndSeededNumbers) {
  Sample test(7);
  const ir::Value table = test.weight(format::q4_k, {3, 256});
  const ir::Value rows = gather(table, test.indices({2, 0}));
  const Case original = test.finish(std::array{rows + test.input({2, 256})});
  const TemporaryFolder folder;
  for (const Seeded seeded : {Seeded{}, {true, false}, {true, true}}) {
    write_case(original, seeded, "", folder.path() / "case.gguf");
    const Case copy = read_case(folder.path() / "case.gguf");
    const Case expected = with_seeded_data(original, seeded);
    EXPECT_EQ(copy.weights.contents, expected.weights.contents);
    EXPECT_EQ(copy.runs[0].inputs[0].indices, original.runs[0].inputs[0].indices);
    EXPECT_EQ(copy.runs[0].inputs[1].floats, expected.runs[0].inputs[1].floats);
    EXPECT_EQ(copy.weights.contents == original.weights.contents, !seeded.weights);
  }
}

}  // namespace
}  // namespace quern
