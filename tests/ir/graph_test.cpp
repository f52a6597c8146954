#include <fmt/ranges.h>

#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/serialise.h"
#include "support/helpers.h"

namespace quern::ir {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr size_t version_place = 4;

Graph sample() {
  Builder b;
  const Dim tokens = b.symbol("tokens");
  const Value ids = b.add(Input{"ids", Kind::indices, {tokens}});
  const Value table = b.add(Weight{"table", &format::q4_0, Kind::weight, {64, 32}});
  const Value gain = b.add(Weight{"gain", &format::f16, Kind::floats, {32}});
  Value x = apply(LayerNorm{0.5F}, apply(RmsNorm{0.25F}, gather(table, ids), gain), gain, gain);
  x = softmax(slice(matmul(silu(x) - max(x) + 2.0F, table), 8, 16));
  x = x * apply(Conv{{{2, 1, 1, 0}}}, x, slice(table, 2, 1, 0));
  x = rope(reshape(x, {tokens, 2, 8}), apply(Rotations{{1.0F, 0.1F}}, ids));
  const Value cache = apply(KvWrite{}, b.add(KvCache{{4, 2, 8}}), x, x, ids);
  return b.finish({apply(Attention{0.3F, 7}, x, cache, ids, ids, ids)});
}

TEST(Graph, BytesGiveBackTheGraph) {
  const Graph graph = sample();
  const Graph copy = deserialise(serialise(graph));
  ASSERT_EQ(copy.size(), graph.size());
  for (Id id = 0; id < graph.size(); ++id) {
    EXPECT_EQ(describe(copy, id), describe(graph, id));
  }
  EXPECT_EQ(copy[copy.outputs()[0]].as<Attention>()->window, 7);
  EXPECT_EQ(serialise(copy), serialise(graph));
}

TEST(Graph, DamagedBytesAreRefusedOrStillAValidGraph) {
  const std::vector<uint8_t> bytes = serialise(sample());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(deserialise({bytes.data(), size}), Error) << size;
  }
  size_t refused = 0;
  for (size_t place = 0; place < bytes.size(); ++place) {
    for (const uint8_t flip : {0x01, 0x40, 0xFF}) {
      std::vector<uint8_t> damaged = bytes;
      damaged[place] ^= flip;
      try {
        EXPECT_EQ(serialise(deserialise(damaged)), place == version_place ? bytes : damaged) << place;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 2 * bytes.size());
}

TEST(Graph, AGroupNormOfVersion2KeepsItsMeaning) {
  for (const auto& [shape, spatial_axes] : {std::pair(Shape{5, 4}, 1), {{2, 5, 4}, 1}, {{2, 3, 5, 4}, 2}}) {
    Builder b;
    const Value row = b.add(Input{"row", Kind::floats, {4}});
    const Value x = b.add(Input{"x", Kind::floats, shape});
    const std::vector<uint8_t> bytes =
        serialise(b.finish({apply(GroupNorm{2, 0.5F, spatial_axes}, x, row, row)}));
    std::vector<uint8_t> old = bytes;
    old[version_place] = 2;
    const auto third = std::ranges::search(old, GroupNorm::name).end() + sizeof(int64_t) + sizeof(float);
    old.erase(third, third + sizeof(int64_t));
    EXPECT_EQ(serialise(deserialise(old)), bytes);
  }
}

TEST(Graph, StoredFunctionsKeepTheirNumbers) {
  EXPECT_EQ(fmt::format("{}", fmt::join(Unary::functions, " ")),
            "silu gelu_tanh exp rsqrt relu gelu sigmoid tanh hard_swish hard_sigmoid log sqrt abs sin");
}

TEST(Graph, ExpandingKeepsTheInterface) {
  const Graph graph = sample();
  const Graph once = expand_composites(graph, [](Id) { return true; }).graph;
  const Graph twice = expand_composites(once, [](Id) { return true; }).graph;
  for (Id id = 0; id < twice.size(); ++id) EXPECT_FALSE(is_composite(twice[id].op)) << describe(twice, id);
  EXPECT_EQ(twice.weights().size(), 3);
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

TEST(Verifier, ACutInsideABlockNamesTheGraphTheOpAndTheWeight) {
  Builder b("encoder");
  const Value weight = b.add(Weight{"blk.0.qkv", &format::q4_0, Kind::weight, {64, 96}});
  EXPECT_EQ(slice(weight, 32, 64).type().shape, (Shape{64, 64}));
  for (const Op& op : {Op(Slice{1, 16, 32}), Op(Slice{1, 0, 48}), Op(Slice{1, 0, 32, 2}),
                       Op(Transpose{{1, 0}}), Op(Reshape{{128, 48}})}) {
    EXPECT_THAT(failure_of(Code::invalid_argument, [&] { apply(op, weight); }),
                AllOf(HasSubstr(fmt::format("{} to the graph \"encoder\"", name_of(op))),
                      HasSubstr("inside a block of blk.0.qkv")));
  }
}

TEST(Dim, ArithmeticAgreesWithIntegers) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int divided = 0;
  for (int chain = 0; chain < 500; ++chain) {
    const std::array<int64_t, 1> size = {static_cast<int64_t>(random() % 50)};
    Dim dim = Dim::of_symbol(0);
    int64_t value = size[0];
    for (int step = 0; step < 6; ++step) {
      const auto number = static_cast<int64_t>(1 + random() % 4);
      const auto choice = random() % 4;
      if (choice == 3 && dim.multiplier % number != 0 && number % dim.multiplier != 0) {
        failure_of(Code::invalid_argument, [&] { dim / number; });
        continue;
      }
      dim = choice == 0   ? dim + number
            : choice == 1 ? dim - 3 * number
            : choice == 2 ? dim * number
                          : dim / number;
      value = choice == 0   ? value + number
              : choice == 1 ? value - 3 * number
              : choice == 2 ? value * number
                            : (value - (value % number + number) % number) / number;
      divided += dim.divisor > 1 ? 1 : 0;
      ASSERT_EQ(dim.at(size), value) << to_string(dim);
    }
  }
  EXPECT_GT(divided, 500);
  EXPECT_EQ((Dim::of_symbol(0) - 1) / 2 + 1, (Dim::of_symbol(0) + 1) / 2);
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
  EXPECT_THAT(refusal([&] { slice(x, 5, 4); }), HasSubstr("inside the axis"));
  EXPECT_THAT(refusal([&] { reshape(x, {tokens, 15}); }), HasSubstr("number of elements"));
  EXPECT_THAT(refusal([&] { reshape(x, {16}); }), HasSubstr("number of elements"));
  EXPECT_THAT(refusal([&] { b.add(Input{"y", Kind::floats, {2, tokens}}); }), HasSubstr("outermost"));
  EXPECT_THAT(refusal([&] { b.add(Input{"y", Kind::floats, {1 << 30, 1 << 30, 1 << 30}}); }),
              HasSubstr("at most"));
  EXPECT_THAT(refusal([&] { b.add(Weight{"w", &format::q4_k, Kind::weight, {2, 128}}); }),
              HasSubstr("inside a block"));
  EXPECT_THAT(refusal([&] { transpose(x, {1, 0, 2}); }), HasSubstr("stay outermost"));
  EXPECT_THAT(refusal([&] { gather(weight, top_k(x, 1)); }), HasSubstr("past the end"));
  EXPECT_THAT(
      refusal([&] { b.add(Weight{"w", &format::f16, Kind::weight, {2, 8}, {{2, 8}, 1, {2, 8}, {8, 1}}}); }),
      HasSubstr("inside its tensor"));
  EXPECT_THAT(refusal([&] { Builder().add(Softmax{}, {x}); }), HasSubstr("this graph"));
  EXPECT_THAT(refusal([&] { b.finish({weight}); }), HasSubstr("must be floats"));
}

}  // namespace
}  // namespace quern::ir
