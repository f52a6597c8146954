// Ops whose tokens pass a state along.
#include "backends/cuda/emit.h"

namespace quern::cuda {
namespace {

struct RecurrenceOperand {
  explicit RecurrenceOperand(const Site& site)
      : state(site.steps.write_in_place(site.in[0], site.in[0])),
        sources(site.read(site.in.size() - 2)),
        targets(site.read(site.in.size() - 1)),
        x(site.read(1)),
        y(site.write()),
        tokens(site.made().shape[0]) {}

  Recurrence at(const Frame& f) const {
    return {f.at(state),
            f.at<int32_t>(sources),
            f.at<int32_t>(targets),
            static_cast<int>(tokens.at(f.sizes)),
            f.at(x),
            f.at(y)};
  }

  int state, sources, targets, x, y;
  ir::Dim tokens;
};

}  // namespace

void emit(const Site& site, const ir::CausalConv& op) {
  site.add([r = RecurrenceOperand(site), filter = site.read(2), &type = site.type(2), &op](const Frame& f) {
    causal_conv(f.queue, r.at(f), f.at(filter), static_cast<int>(type.rows({})),
                static_cast<int>(type.columns()), op.silu != 0);
  });
}

void emit(const Site& site, const ir::GatedDelta& op) {
  site.add([r = RecurrenceOperand(site), heads = ir::GatedDelta::Heads(site.type(0), site.type(1)),
            rates = site.read(2), strengths = site.read(3), scales = site.read(4), &op](const Frame& f) {
    gated_delta(f.queue, {r.at(f), static_cast<int>(heads.count), static_cast<int>(heads.key_size),
                          static_cast<int>(heads.value_size), static_cast<int>(heads.keys), op.epsilon,
                          f.at(rates), f.at(strengths), f.at(scales)});
  });
}

}  // namespace quern::cuda
