#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/serialise.h"
#include "support/helpers.h"

namespace quern::ir {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Graph every_op() {
  Builder b;
  const Dim tokens = b.symbol("tokens");
  const Value ids = b.add(Input{"ids", Kind::indices, {tokens}});
  const Value table = b.add(Weight{"table", &format::q4_0, Kind::weight, {64, 32}});
  const Value gain = b.add(Weight{"gain", &format::f16, Kind::floats, {32}});
  Value x = apply(LayerNorm{0.5F}, apply(RmsNorm{0.25F}, gather(table, ids), gain), gain, gain);
  x = softmax(slice(matmul(silu(x) - max(x) + 2.0F, table), 8, 16));
  x = rope(reshape(x, {tokens, 2, 8}), apply(Rotations{{1.0F, 0.1F}}, ids));
  const Value cache = apply(KvWrite{}, b.add(KvCache{{4, 2, 8}}), x, x, ids);
  return b.finish({apply(Attention{0.3F, 7}, x, cache, ids, ids, ids)});
}

TEST(Graph, BytesGiveBackEveryOp) {
  const Graph graph = every_op();
  const Graph copy = deserialise(serialise(graph));
  ASSERT_EQ(copy.size(), graph.size());
  std::set<size_t> ops;
  for (Id id = 0; id < graph.size(); ++id) {
    EXPECT_EQ(describe(copy, id), describe(graph, id));
    ops.insert(graph[id].op.index());
  }
  EXPECT_EQ(ops.size(), std::variant_size_v<Op>);
  EXPECT_EQ(copy[copy.outputs()[0]].as<Attention>()->window, 7);
  EXPECT_EQ(serialise(copy), serialise(graph));
}

TEST(Graph, DamagedBytesAreRefusedOrStillAValidGraph) {
  const std::vector<uint8_t> bytes = serialise(every_op());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(deserialise({bytes.data(), size}), Error) << size;
  }
  size_t refused = 0;
  for (size_t place = 0; place < bytes.size(); ++place) {
    for (const uint8_t flip : {0x01, 0x40, 0xFF}) {
      std::vector<uint8_t> damaged = bytes;
      damaged[place] ^= flip;
      try {
        EXPECT_EQ(serialise(deserialise(damaged)), damaged) << place;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 2 * bytes.size());
}

TEST(Graph, ExpandingKeepsTheInterface) {
  const Graph graph = every_op();
  const Graph once = expand_composites(graph, [](Id) { return true; }).graph;
  const Graph twice = expand_composites(once, [](Id) { return true; }).graph;
  for (Id id = 0; id < twice.size(); ++id) EXPECT_FALSE(is_composite(twice[id].op)) << describe(twice, id);
  EXPECT_EQ(twice.weights().size(), 2);
  EXPECT_EQ(twice[twice.outputs()[0]].type, graph[graph.outputs()[0]].type);
}

TEST(Verifier, NamesTheOpItsOperandsAndTheRule) {
  Builder b;
  const Value x = b.add(Input{"x", Kind::floats, {b.symbol("tokens"), 48}});
  const Value weight = b.add(Weight{"blk.0.up", &format::q8_0, Kind::weight, {16, 64}});
  EXPECT_THAT(
      failure_of(Code::invalid_argument, [&] { matmul(x, weight); }),
      AllOf(HasSubstr("matmul"), HasSubstr("equally long"), HasSubstr("blk.0.up"), HasSubstr("[$0, 48]")));
}

TEST(Verifier, RefusesWhatNoKernelCouldTrust) {
  Builder b;
  const Dim tokens = b.symbol("tokens");
  const Value x = b.add(Input{"x", Kind::floats, {tokens, 2, 8}});
  const Value ids = b.add(Input{"ids", Kind::indices, {tokens}});
  const Value weight = b.add(Weight{"w", &format::f16, Kind::weight, {2, 8}});
  const Value cache = b.add(KvCache{{4, 2, 8}});
  apply(KvWrite{}, cache, x, x, ids);
  const auto refusal = [](auto action) { return failure_of(Code::invalid_argument, action); };
  EXPECT_THAT(refusal([&] { apply(Attention{}, x, cache, ids, ids, ids); }), HasSubstr("written since"));
  EXPECT_THAT(refusal([&] { x + weight; }), HasSubstr("wrong kind"));
  EXPECT_THAT(refusal([&] { x + slice(x, 0, 4); }), HasSubstr("second operand"));
  EXPECT_THAT(refusal([&] { slice(x, 5, 4); }), HasSubstr("inside a row"));
  EXPECT_THAT(refusal([&] { reshape(x, {tokens, 15}); }), HasSubstr("number of elements"));
  EXPECT_THAT(refusal([&] { reshape(x, {16}); }), HasSubstr("symbolic axis"));
  EXPECT_THAT(refusal([&] { b.add(Input{"y", Kind::floats, {2, tokens}}); }), HasSubstr("outermost"));
  EXPECT_THAT(refusal([&] { b.add(Input{"y", Kind::floats, {1 << 30, 1 << 30, 1 << 30}}); }),
              HasSubstr("at most"));
  EXPECT_THAT(refusal([&] { b.add(Weight{"w", &format::q4_k, Kind::weight, {2, 128}}); }),
              HasSubstr("whole blocks"));
  EXPECT_THAT(refusal([&] { Builder().add(Softmax{}, {x}); }), HasSubstr("this graph"));
  EXPECT_THAT(refusal([&] { b.finish({ids}); }), HasSubstr("must be floats"));
}

}  // namespace
}  // namespace quern::ir
