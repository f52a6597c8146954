// Positions, caches and attention.
#include <cmath>
#include <numeric>

#include "base/numbers.h"
#include "check/suite.h"

namespace quern {
namespace {

using ir::page_tokens;
using ir::Value;
using Values = Recipe::Values;

struct Query {
  int32_t sequence;
  int64_t position;
};

std::vector<Query> prompt(int64_t first, int64_t end) {
  std::vector<Query> queries;
  for (int64_t position = first; position < end; ++position) queries.push_back({1, position});
  return queries;
}

// Two sequences of `length` on shuffled pages, whose other cells hold NaN.
struct Scene {
  int64_t heads, kv_heads, head_size, length;
  int64_t window = 0;
  float cap = 0;
  bool has_sinks = false;
  bool in_bytes = false;

  // With `stored_before`, an earlier run fills the cache and this one writes nothing.
  Value attend(CaseBuilder& c, const std::vector<Query>& queries, bool stored_before = false) const {
    const auto pages = static_cast<int32_t>(divide_up(length, page_tokens));
    std::vector<int32_t> table(2 * pages);
    for (int32_t entry = 0; entry < 2 * pages; ++entry)
      table[entry] = 2 * (pages - 1 - entry % pages) + entry / pages;
    const int64_t width = kv_heads * head_size;
    Array slots;
    Array keys = {c.random.exact_floats(2 * pages * page_tokens * width)};
    Array values = {c.random.exact_floats(2 * pages * page_tokens * width)};
    for (int64_t cell = 0; cell < 2 * pages * page_tokens; ++cell) {
      slots.indices.push_back(
          static_cast<int32_t>(table[cell / page_tokens] * page_tokens + cell % page_tokens));
      if (cell % (pages * page_tokens) < length) continue;
      std::fill_n(&keys.floats[cell * width], width, NAN);
      std::fill_n(&values.floats[cell * width], width, NAN);
    }
    const auto now = [&](const Array& array) { return stored_before ? Array() : array; };
    const ir::Shape cells = {std::ssize(now(slots).indices), kv_heads, head_size};
    const ir::KvCache cache = {{2 * pages, kv_heads, head_size}};
    const Values write = {in_bytes ? c.builder.add(ir::ByteKvCache{cache}) : c.builder.add(cache),
                          c.input(cells, now(keys).floats), c.input(cells, now(values).floats),
                          c.indices(now(slots).indices)};
    std::vector<int32_t> positions;
    std::vector<int32_t> starts;
    for (const Query& query : queries) {
      positions.push_back(static_cast<int32_t>(query.position));
      starts.push_back(query.sequence * pages);
      c.operations += 4.0 * static_cast<double>((query.position + 1) * heads * head_size);
    }
    Values operands = {c.input({std::ssize(queries), heads, head_size}, 4),
                       c.builder.add(ir::KvWrite{}, write), c.indices(positions), c.indices(starts),
                       c.indices(table)};
    if (has_sinks) operands.push_back(c.floats({heads}) * 30);
    const ir::Attention op = {0.25F, window, cap};
    const Value result = has_sinks || cap != 0 ? c.builder.add(ir::DampedAttention{op}, operands)
                                               : c.builder.add(op, operands);
    if (stored_before) c.run_before({{write[1].id, keys}, {write[2].id, values}, {write[3].id, slots}});
    return result;
  }
};

void add_briefly(Suite& suite, const std::string& name, const Scene& scene) {
  const int64_t last = scene.length - 1;
  suite.add(fmt::format("{}/{} heads of {}, {} cached, window {}{}", scene.heads, scene.kv_heads,
                        scene.head_size, scene.length, scene.window, name),
            [=](CaseBuilder& c) {
              return Values{scene.attend(c, {{0, 0}, {1, last}, {0, -1}}),
                            scene.attend(c, prompt(last - 68, last + 1))};
            });
}

Value attend_fully(CaseBuilder& c, const ir::Shape& queries, const ir::Shape& keys, bool causal = false,
                   bool relative = false) {
  Values operands = {c.input(queries, 4), c.input(keys), c.input(keys)};
  if (relative) {
    const ir::Dim length = operands[0].type().shape.end()[-3];
    operands.push_back(c.input(queries));
    operands.push_back(length.fixed() ? c.fixed_input({length * 2 - 1, queries.end()[-2], queries.back()})
                                      : c.input({length * 2 - 1, queries.end()[-2], queries.back()}));
  }
  c.operations = 4.0 * static_cast<double>(ir::Type{.shape = queries}.elements({}) * keys.end()[-3].constant);
  return c.builder.add(ir::FullAttention{0.25F, causal}, operands);
}

}  // namespace

void add_cases(Suite& suite, const ir::KvCache& /*op*/) {
  suite.add("kept from one run to the next",
            [](CaseBuilder& c) { return Values{Scene{4, 2, 32, 70}.attend(c, prompt(60, 70), true)}; });
}

void add_cases(Suite& suite, const ir::Rotations& /*op*/) {
  suite.add("early and late positions", [](CaseBuilder& c) {
    const Value positions = c.indices({0, 1, 77, 4097, 131071});
    return Values{apply(ir::Rotations{{1}}, positions), apply(ir::Rotations{c.random.floats(33)}, positions)};
  });
  suite.add_timed("512 x 64", [](CaseBuilder& c) {
    const Value positions = c.indices(std::vector<int32_t>(512, 1000));
    return Values{apply(ir::Rotations{c.random.floats(64)}, positions)};
  });
}

void add_cases(Suite& suite, const ir::Rope& /*op*/) {
  const auto turn = [](CaseBuilder& c, int64_t tokens, int64_t heads, int64_t size, int64_t pairs) {
    std::vector<int32_t> positions(tokens);
    std::iota(positions.begin(), positions.end(), 1000);
    const Value x = c.input({tokens, heads, size});
    const Value at = c.indices(positions);
    return rope(x, apply(ir::Rotations{c.random.floats(pairs)}, at));
  };
  suite.add("whole and partial heads", [=](CaseBuilder& c) {
    return Values{turn(c, 4, 3, 40, 1), turn(c, 4, 3, 40, 9), turn(c, 1, 1, 40, 20), turn(c, 33, 2, 128, 64)};
  });
  suite.add_timed("512 x 32 x 128", [=](CaseBuilder& c) { return Values{turn(c, 512, 32, 128, 64)}; });
}

void add_cases(Suite& suite, const ir::KvWrite& /*op*/) {
  suite.add("a cell written again in a later run", [](CaseBuilder& c) {
    const Values write = {c.builder.add(ir::KvCache{{2, 2, 24}}), c.input({3, 2, 24}), c.input({3, 2, 24}),
                          c.indices({66, 64, 65})};
    const Value cache = c.builder.add(ir::KvWrite{}, write);
    const Value result = c.builder.add(
        ir::Attention{}, {c.input({1, 2, 24}), cache, c.indices({2}), c.indices({0}), c.indices({1})});
    c.run_before({{write[1].id, {c.random.exact_floats(144)}}, {write[2].id, {c.random.exact_floats(144)}}});
    return Values{result};
  });
  suite.add_timed("1024 x 8 x 128",
                  [](CaseBuilder& c) { return Values{Scene{8, 8, 128, 512}.attend(c, {{0, 0}})}; });
}

void add_cases(Suite& suite, const ir::Attention& /*op*/) {
  for (const Scene& scene : {Scene{9, 3, 64, 70},
                             {2, 2, 80, 30},
                             {2, 1, 128, 65},
                             {7, 1, 6, 530},
                             {2, 1, 16, 530, 100},
                             {2, 1, 8, 90, 1},
                             {2, 1, 16, 1023},
                             {2, 1, 16, 1024},
                             {2, 1, 16, 1025},
                             {2, 1, 8, 4097},
                             {11, 1, 128, 600},
                             {2, 1, 256, 50},
                             {1, 1, 300, 45}}) {
    const int64_t last = scene.length - 1;
    const auto add = [&](const char* name, const std::vector<Query>& queries) {
      suite.add(fmt::format("{}/{} heads of {}, {} cached, window {}: {}", scene.heads, scene.kv_heads,
                            scene.head_size, scene.length, scene.window, name),
                [=](CaseBuilder& c) { return Values{scene.attend(c, queries)}; });
    };
    add("one token", {{1, last}});
    add("a few tokens, one fully masked", {{0, 0}, {1, last / 2}, {0, -1}, {0, last}});
    add("sequences mixed, one token fully masked", {{0, 5}, {0, last}, {1, 6}, {1, -1}, {1, 0}, {0, 7}});
    add("all at the last position", std::vector<Query>(17, {1, last}));
    add("a prompt", prompt(std::max<int64_t>(0, last - 40), last + 1));
  }
  for (const int64_t tokens : {3, 70}) {
    suite.add(fmt::format("a whole layer's, {} tokens: products, rope, cache and attention", tokens),
              [=](CaseBuilder& c) {
                c.data = Data::inexact;
                std::vector<int32_t> places(tokens);
                std::iota(places.begin(), places.end(), 0);
                const Value positions = c.indices(places);
                const Value x = c.input({tokens, 64});
                const Value turns = apply(ir::Rotations{c.random.floats(12)}, positions);
                const auto heads = [&](const Format& format, int64_t count) {
                  return reshape(matmul(x, c.weight(format, {32 * count, 64})),
                                 {x.type().shape[0], count, 32});
                };
                const Value queries = rope(heads(format::f16, 4), turns);
                const Value cache = c.builder.add(
                    ir::KvWrite{}, {c.builder.add(ir::KvCache{{2, 2, 32}}),
                                    rope(heads(format::f16, 2), turns), heads(format::bf16, 2), positions});
                return Values{c.builder.add(
                    ir::Attention{4},
                    {queries, cache, positions, c.indices(std::vector<int32_t>(tokens)), c.indices({0, 1})})};
              });
  }
  suite.add("a prompt of 140 tokens",
            [](CaseBuilder& c) { return Values{Scene{6, 2, 32, 300}.attend(c, prompt(160, 300))}; });
  suite.add("before a quantised product", [](CaseBuilder& c) {
    c.data = Data::inexact;
    const Value weight = c.weight(format::q8_0, {70, 128});
    return Values{matmul(Scene{4, 2, 32, 300}.attend(c, {{0, 299}}), weight),
                  matmul(Scene{4, 2, 32, 20}.attend(c, prompt(0, 20)), weight)};
  });
  suite.add_timed("32/8 heads of 128, one token at 4096", [](CaseBuilder& c) {
    return Values{Scene{32, 8, 128, 4096}.attend(c, {{0, 4095}}, true)};
  });
  suite.add_timed("32/8 heads of 128, 256 tokens at 1024", [](CaseBuilder& c) {
    return Values{Scene{32, 8, 128, 1024}.attend(c, prompt(768, 1024), true)};
  });
}

void add_cases(Suite& suite, const ir::ByteKvCache& /*op*/) {
  for (Scene scene : {Scene{4, 2, 64, 300}, {3, 1, 128, 90, 70}, {1, 1, 160, 70}}) {
    scene.in_bytes = true;
    add_briefly(suite, "", scene);
  }
  suite.add("keys that are turned on the way", [](CaseBuilder& c) {
    c.data = Data::inexact;
    const Value positions = c.indices({0, 1, 2});
    const Value keys = rope(c.input({3, 2, 64}), apply(ir::Rotations{c.random.floats(12)}, positions));
    const Value cache = c.builder.add(
        ir::KvWrite{}, {c.builder.add(ir::ByteKvCache{{{1, 2, 64}}}), keys, c.input({3, 2, 64}), positions});
    return Values{c.builder.add(
        ir::Attention{1}, {c.input({3, 2, 64}), cache, positions, c.indices({0, 0, 0}), c.indices({0})})};
  });
}

void add_cases(Suite& suite, const ir::DampedAttention& /*op*/) {
  add_briefly(suite, ", with a cap", {2, 1, 64, 80, 0, 1.5F});
  add_briefly(suite, ", with sinks", {4, 2, 64, 600, 400, 0, true});
  add_briefly(suite, ", with both", {3, 3, 6, 70, 0, 50, true});
}

void add_cases(Suite& suite, const ir::FullAttention& /*op*/) {
  for (const int64_t length : {1, 7, 65, 300}) {
    suite.add(fmt::format("{} places: plain, causal and with relative positions", length),
              [=](CaseBuilder& c) {
                const ir::Shape shape = {length, 2, length < 100 ? 40 : 8};
                return Values{attend_fully(c, shape, shape), attend_fully(c, shape, shape, true),
                              attend_fully(c, shape, shape, false, true)};
              });
  }
  for (const int64_t keys : {1023, 1024, 1025, 4097}) {
    suite.add(fmt::format("across {} keys, with shared heads", keys),
              [=](CaseBuilder& c) { return Values{attend_fully(c, {5, 4, 16}, {keys, 2, 16})}; });
  }
  suite.add("a batch", [](CaseBuilder& c) {
    return Values{attend_fully(c, {3, 9, 2, 64}, {3, 70, 2, 64}),
                  attend_fully(c, {2, 13, 3, 6}, {2, 13, 3, 6}, true, true),
                  attend_fully(c, {0, 4, 1, 8}, {0, 4, 1, 8})};
  });
  suite.add("before a quantised product", [](CaseBuilder& c) {
    c.data = Data::inexact;
    const Value mixed = attend_fully(c, {50, 2, 32}, {50, 2, 32});
    return Values{matmul(mixed, c.weight(format::q8_0, {70, 64}))};
  });
  suite.add_timed("1500 x 8 heads of 64",
                  [](CaseBuilder& c) { return Values{attend_fully(c, {1500, 8, 64}, {1500, 8, 64})}; });
}

}  // namespace quern
