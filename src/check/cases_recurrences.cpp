// Ops whose tokens pass a state along.
#include "check/suite.h"

namespace quern {
namespace {

struct Slots {
  std::vector<int32_t> sources, targets;

  // A run of tokens, of which the first starts from `source`.
  Slots& then(int64_t tokens, int32_t source, int32_t target) {
    for (int64_t token = 0; token < tokens; ++token) {
      sources.push_back(token == 0 ? source : target);
      targets.push_back(target);
    }
    return *this;
  }

  int64_t tokens() const { return std::ssize(sources); }
};

// Two sequences take turns, one leaves a checkpoint and goes back to it, and one starts again in a used slot.
Slots tangled() {
  return Slots()
      .then(2, -1, 3)
      .then(70, -1, 0)
      .then(1, 3, 3)
      .then(5, 0, 1)
      .then(2, 0, 1)
      .then(1, -1, 1)
      .then(3, 3, 3)
      .then(1, 0, 0);
}

struct Recurring {
  ir::Value result, sources, targets;
};

Recurring convolve_causally(CaseBuilder& c, const Slots& slots, int64_t taps, int64_t channels, bool silu) {
  const Recipe::Values in = {c.builder.add(ir::State{{4, taps - 1, channels}}),
                             c.input({slots.tokens(), channels}), c.floats({taps, channels}),
                             c.indices(slots.sources), c.indices(slots.targets)};
  return {c.builder.add(ir::CausalConv{silu}, in), in[3], in[4]};
}

Recurring delta_rule(CaseBuilder& c, const Slots& slots, int64_t key_heads, int64_t heads, int64_t key_size,
                     int64_t value_size) {
  const int64_t tokens = slots.tokens();
  c.operations = 8.0 * static_cast<double>(tokens * heads * key_size * value_size);
  const Recipe::Values in = {c.builder.add(ir::State{{4, heads, key_size, value_size}}),
                             c.input({tokens, 2 * key_heads * key_size + heads * value_size}),
                             c.input({tokens, heads}, 8),
                             sigmoid(c.input({tokens, heads}, 2)),
                             sigmoid(c.floats({heads}) * 20) * -0.25F,
                             c.indices(slots.sources),
                             c.indices(slots.targets)};
  return {c.builder.add(ir::GatedDelta{1e-6F}, in), in[5], in[6]};
}

}  // namespace

void add_cases(Suite& suite, const ir::State& /*op*/) {
  suite.add("kept from one run to the next", [](CaseBuilder& c) {
    const Slots slots = Slots().then(1, 2, 0).then(1, 2, 2);
    const std::array both = {convolve_causally(c, slots, 4, 70, false), delta_rule(c, slots, 1, 2, 32, 32)};
    std::map<ir::Id, Array> first;
    for (const Recurring& each : both) {
      first[each.sources.id] = {.indices = {-1, 2}};
      first[each.targets.id] = {.indices = {2, 2}};
    }
    c.run_before(first);
    return Recipe::Values{both[0].result, both[1].result};
  });
}

void add_cases(Suite& suite, const ir::CausalConv& /*op*/) {
  suite.add("of 2 to 4 taps, with sequences mixed", [](CaseBuilder& c) {
    return Recipe::Values{convolve_causally(c, tangled(), 4, 600, true).result,
                          convolve_causally(c, tangled(), 3, 5, false).result,
                          convolve_causally(c, tangled(), 2, 129, true).result};
  });
  suite.add_timed("512 x 6144, 4 taps", [](CaseBuilder& c) {
    return Recipe::Values{convolve_causally(c, Slots().then(512, -1, 0), 4, 6144, true).result};
  });
}

void add_cases(Suite& suite, const ir::GatedDelta& /*op*/) {
  for (const auto& [key_heads, heads, key_size, value_size] :
       {std::array{1, 2, 128, 128}, {2, 6, 24, 40}, {3, 3, 7, 5}}) {
    suite.add(
        fmt::format("{}/{} heads of {} x {}, with sequences mixed", heads, key_heads, key_size, value_size),
        [sizes = std::array{key_heads, heads, key_size, value_size}](CaseBuilder& c) {
          return Recipe::Values{delta_rule(c, tangled(), sizes[0], sizes[1], sizes[2], sizes[3]).result};
        });
  }
  suite.add_timed("16 heads of 128, 256 tokens", [](CaseBuilder& c) {
    return Recipe::Values{delta_rule(c, Slots().then(256, -1, 0), 16, 16, 128, 128).result};
  });
}

}  // namespace quern
