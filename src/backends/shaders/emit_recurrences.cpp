// Ops whose tokens pass a state along.
#include "backends/shaders/emit.h"

namespace quern::shaders {
namespace {

// A kernel writes one buffer, so the state's starts with room for this many tokens' results.
constexpr int64_t turn_tokens = 64;

// make(launch, tokens) adds to the push constants after those of slang/recurrence.slang.
void add_recurrence(const Site& site, const char* shader, int64_t groups,
                    std::function<void(Launch&, Range tokens)> make) {
  const ir::Type* type = &site.type(0);
  const ir::Dim length = site.made().shape[0];
  const int64_t width = site.made().inner();
  const auto room = [=](ir::Sizes bounds) {
    return round_up(std::min(length.at(bounds), turn_tokens) * width, 4);
  };
  const auto words = [=](ir::Sizes bounds) { return room(bounds) + type->elements(bounds); };
  site.add([=, make = std::move(make), state = site.steps.new_state(words),
            sources = site.read(site.in.size() - 2), targets = site.read(site.in.size() - 1),
            x = site.read(1), x_width = site.type(1).inner(), y = site.write()](Frame& frame) {
    for (int64_t first = 0; first < length.at(frame.sizes); first += turn_tokens) {
      const Range tokens = {first, std::min(turn_tokens, length.at(frame.sizes) - first)};
      frame.cover({{1}}, [&](Piece) {
        Launch launch({shader}, groups, 8 * static_cast<double>(tokens.count * type->inner()));
        make(launch.with(tokens, room(frame.bounds), Operand{2, sources, tokens}, Operand{2, targets, tokens},
                         Operand{2, x, tokens * x_width}, result(state, {0, words(frame.bounds)})),
             tokens);
        return launch;
      });
      copy_words(frame, state, y, tokens * width);
    }
  });
}

}  // namespace

void emit(const Site& site, const ir::CausalConv& op) {
  const ir::Type& type = site.type(2);
  add_recurrence(site, "causal_conv", divide_up(type.columns(), 128),
                 [filter = site.read(2), &type, &op](Launch& launch, Range) {
                   launch.with(type.columns(), type.rows({}), op.silu != 0 ? 0 : no_function,
                               Operand{0, filter, {0, type.elements({})}});
                 });
}

void emit(const Site& site, const ir::GatedDelta& op) {
  const ir::GatedDelta::Heads heads(site.type(0), site.type(1));
  add_recurrence(site, "gated_delta", heads.count * divide_up(heads.value_size, 16),
                 [heads, rates = site.read(2), strengths = site.read(3), scales = site.read(4), &op](
                     Launch& launch, Range tokens) {
                   launch.with(heads.count, heads.key_size, heads.value_size, heads.keys, op.epsilon,
                               Operand{0, scales, {0, heads.count}}, Operand{2, rates, tokens * heads.count},
                               Operand{2, strengths, tokens * heads.count});
                 });
}

}  // namespace quern::shaders
