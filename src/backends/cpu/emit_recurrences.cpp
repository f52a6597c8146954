// Ops whose tokens pass a state along. Threads share the channels or the heads.
#include "backends/cpu/emit.h"

namespace quern::cpu {
namespace {

struct RecurrenceOperands {
  explicit RecurrenceOperands(const Site& site)
      : state(site.steps.change(site.in[0])),
        sources(site.steps.read(site.in.end()[-2])),
        targets(site.steps.read(site.in.back())),
        x(site.steps.read(site.in[1])),
        y(site.steps.write(site.id)) {}

  Recurrence at(const Frame& frame) const {
    return {state.row(frame), sources.indices(frame), targets.indices(frame),
            x.rows(frame),    x.row(frame),           y.row(frame)};
  }

  Operand state, sources, targets, x, y;
};

}  // namespace

void emit(const Site& site, const ir::CausalConv& op) {
  constexpr int64_t unit_channels = 1024;
  const RecurrenceOperands r(site);
  const Operand filter = site.steps.read(site.in[2]);
  const int64_t taps = site.type(2).shape[0].constant;
  const int64_t width = r.x.columns;
  const auto work = [=](const Frame& frame) {
    const int64_t tokens = r.x.rows(frame);
    return Work{tokens == 0 ? 0 : divide_up(width, unit_channels), 4 * (tokens + 2 * taps) * width};
  };
  const auto run = [=](const Frame& frame, Range units, uint8_t*) {
    for (int64_t first = units.begin * unit_channels; first < units.end * unit_channels;
         first += unit_channels)
      causal_conv(r.at(frame), filter.row(frame), taps, width, op.silu != 0,
                  {first, std::min(first + unit_channels, width)});
  };
  site.steps.add({.work = work, .run = run});
}

void emit(const Site& site, const ir::GatedDelta& op) {
  const RecurrenceOperands r(site);
  const ir::GatedDelta::Heads heads(site.type(0), site.type(1));
  const auto work = [=, state_floats = site.type(0).inner()](const Frame& frame) {
    const int64_t tokens = r.x.rows(frame);
    return Work{
        .units = tokens == 0 ? 0 : heads.count, .cost = (tokens + 4) * state_floats, .in_shares = true};
  };
  const auto run = [=, rates = site.steps.read(site.in[2]), strengths = site.steps.read(site.in[3]),
                    scales = site.steps.read(site.in[4])](const Frame& frame, Range units,
                                                          uint8_t* workspace) {
    const GatedDelta job = {r.at(frame),      heads, op.epsilon, rates.row(frame), strengths.row(frame),
                            scales.row(frame)};
    for (int64_t head = units.begin; head < units.end; ++head) gated_delta(job, head, workspace);
  };
  site.steps.add({.work = work, .run = run, .workspace_bytes = gated_delta_workspace_bytes(heads.key_size)});
}

}  // namespace quern::cpu
