#include <numeric>

#include "backends/cpu_variant.h"

namespace quern {
namespace {

using CpuAttention = CpuVariantTest;
QUERN_FOR_EACH_VARIANT(CpuAttention);

struct Query {
  int sequence;
  int32_t position;
};

// Two sequences of `length` on shuffled pages, whose other cells hold NaN, and some queries into them.
struct Scene {
  int64_t heads, kv_heads, head_size, length;
  int64_t window = 0;
  float value_size = 1;

  void build(Case& test, const std::vector<Query>& queries) const {
    const auto pages = static_cast<int32_t>(divide_up(length, ir::page_tokens));
    std::vector<int32_t> table(2 * pages);
    for (int32_t entry = 0; entry < 2 * pages; ++entry)
      table[entry] = 2 * (pages - 1 - entry % pages) + entry / pages;
    std::vector<int32_t> slots;
    std::vector<float> keys;
    std::vector<float> values;
    for (int64_t cell = 0; cell < 2 * pages * ir::page_tokens; ++cell) {
      slots.push_back(table[cell / ir::page_tokens] * ir::page_tokens + cell % ir::page_tokens);
      const bool used = cell % (pages * ir::page_tokens) < length;
      const auto number = [&] { return used ? f16_to_float(float_to_f16(test.random.uniform())) : NAN; };
      std::generate_n(std::back_inserter(keys), kv_heads * head_size, number);
      std::generate_n(std::back_inserter(values), kv_heads * head_size,
                      [&] { return number() * value_size; });
    }
    const ir::Shape cells = {std::ssize(slots), kv_heads, head_size};
    const ir::Value cache =
        apply(ir::KvWrite{}, test.builder.add(ir::KvCache{{2 * pages, kv_heads, head_size}}),
              test.input(cells, keys), test.input(cells, values), test.indices(slots));
    std::vector<int32_t> positions;
    std::vector<int32_t> starts;
    std::vector<float> vectors;
    for (const Query& query : queries) {
      positions.push_back(query.position);
      starts.push_back(query.sequence * pages);
      std::ranges::copy(Random(query.position).floats(heads * head_size, 4), std::back_inserter(vectors));
    }
    test.outputs = {apply(ir::Attention{0.25F, window},
                          test.input({std::ssize(queries), heads, head_size}, vectors), cache,
                          test.indices(positions), test.indices(starts), test.indices(table))};
  }
};

std::vector<Query> run_of(int sequence, int32_t first, int32_t end) {
  std::vector<Query> queries;
  for (int32_t position = first; position < end; ++position) queries.push_back({sequence, position});
  return queries;
}

TEST_P(CpuAttention, MatchesTheReference) {
  for (const Scene& scene :
       {Scene{9, 3, 64, 70}, {2, 2, 80, 30}, {7, 1, 6, 530}, {2, 1, 16, 530, 100}, {2, 1, 8, 90, 1}}) {
    const auto last = static_cast<int32_t>(scene.length - 1);
    for (const std::vector<Query>& queries : {std::vector<Query>{{1, last}},
                                              {{0, 0}, {1, last / 2}, {0, -1}, {0, last}},
                                              {{0, 5}, {0, last}, {1, 6}, {1, -1}, {1, 0}, {0, 7}},
                                              run_of(1, std::max(0, last - 27), last + 1)}) {
      SCOPED_TRACE(fmt::format("head size {}, {} queries", scene.head_size, queries.size()));
      Case test;
      scene.build(test, queries);
      expect_right(test, 5e-6);
    }
  }
}

TEST_P(CpuAttention, ATokenDoesNotDependOnItsBatch) {
  for (const int64_t window : {0, 130}) {
    const Scene scene = {4, 1, 16, 400, window};
    Case whole;
    scene.build(whole, run_of(0, 245, 400));
    const std::vector<float> all = expect_right(whole, 5e-6)[0];
    for (const int32_t position : {245, 255, 256, 385, 386, 399}) {
      Case alone;
      scene.build(alone, {{0, position}});
      const auto first = all.begin() + (position - 245) * 64;
      EXPECT_EQ(alone.run(cpu(), 2)[0], std::vector(first, first + 64)) << position;
    }
  }
}

TEST_P(CpuAttention, AMaskedRowGivesZeros) {
  Case test;
  Scene{2, 1, 16, 10}.build(test, {{0, -1}});
  EXPECT_THAT(test.run(cpu())[0], testing::Each(0.0F));
}

TEST_P(CpuAttention, ValuesPastF16Saturate) {
  Case test;
  Scene{.heads = 1, .kv_heads = 1, .head_size = 16, .length = 10, .value_size = 1e9F}.build(test, {{0, 0}});
  EXPECT_THAT(test.run(cpu())[0], testing::Each(testing::AnyOf(largest_f16, -largest_f16)));
}

}  // namespace
}  // namespace quern
