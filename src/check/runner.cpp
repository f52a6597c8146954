#include "check/runner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace quern {
namespace {

constexpr size_t guard_words = 64;
constexpr uint32_t guard_word = 0xFFC0FFEE;  // a NaN, and as an index far out of range

}  // namespace

std::vector<int64_t> bounds_for(const ir::Graph& graph, std::span<const RunData> runs, int64_t slack) {
  std::vector<int64_t> bounds(graph.symbols().size(), 1);
  for (const RunData& run : runs) {
    for (size_t symbol = 0; symbol < bounds.size(); ++symbol)
      bounds[symbol] = std::max(bounds[symbol], run.sizes[symbol] + slack);
  }
  for (ir::Id id = 0; id < graph.size(); ++id) {
    const ir::Dim pages = graph[id].type.shape[0];
    if (graph[id].type.kept() && !pages.fixed()) bounds[pages.symbol] = pages.at(runs.back().sizes);
  }
  return bounds;
}

Runner::Runner(const std::shared_ptr<const Program>& program, std::span<const RunData> runs, int threads,
               bool guarded, int64_t slack)
    : instance_(program, bounds_for(program->graph(), runs, slack), threads, guarded), guarded_(guarded) {}

Outputs Runner::run(const RunData& data) {
  const ir::Graph& graph = instance_.program().graph();
  const auto guarded_room = [](size_t count) { return std::vector(count + 2 * guard_words, guard_word); };
  std::vector<std::vector<uint32_t>> copies;
  std::vector<const void*> inputs;
  for (const Array& input : data.inputs) {
    inputs.push_back(input.data());
    if (!guarded_ || input.size() == 0) continue;
    inputs.back() = std::memcpy(&copies.emplace_back(guarded_room(input.size()))[guard_words], input.data(),
                                4 * input.size());
  }
  std::vector<std::vector<uint32_t>> rooms;
  std::vector<void*> targets;
  for (const ir::Id id : graph.outputs()) {
    targets.push_back(&rooms.emplace_back(
        guarded_room(std::max<int64_t>(graph[id].type.elements(data.sizes), 0)))[guard_words]);
  }
  instance_.run(data.sizes, inputs, targets);

  Outputs outputs(rooms.size());
  for (size_t index = 0; index < rooms.size(); ++index) {
    const std::vector<uint32_t> room = std::move(rooms[index]);
    const auto first = room.begin() + guard_words;
    const auto last = room.end() - guard_words;
    const ir::Id id = graph.outputs()[index];
    if (std::count(room.begin(), first, guard_word) + std::count(last, room.end(), guard_word) !=
        2 * guard_words) {
      fail(Code::device, "a kernel wrote outside the output {}", describe(graph, id));
    }
    if (graph[id].type.kind == ir::Kind::indices) {
      outputs[index].indices.assign(first, last);
    } else {
      outputs[index].floats.resize(last - first);
      std::transform(first, last, outputs[index].floats.begin(),
                     [](uint32_t word) { return std::bit_cast<float>(word); });
    }
  }
  return outputs;
}

Difference compare(const Array& actual, const Array& expected, const ir::Type& type) {
  if (actual.size() != expected.size()) return {INFINITY};
  if (const auto [a, e] = std::ranges::mismatch(actual.indices, expected.indices);
      a != actual.indices.end()) {
    return {INFINITY, a - actual.indices.begin(), static_cast<double>(*a), static_cast<double>(*e)};
  }
  const int64_t count = std::ssize(expected.floats);
  const auto size_of = [](float value) { return std::isfinite(value) ? std::abs(value) : 0.0F; };
  double typical = 1e-30;  // so that a row of near zeros is not held to its own noise
  for (const float value : expected.floats) typical += size_of(value) / static_cast<double>(count);
  const int64_t columns = std::max<int64_t>(type.columns(), 1);
  const int64_t width = columns * ((63 + columns) / columns);
  Difference worst;
  for (int64_t first = 0, end = 0; first < count; first = end) {
    end = count - first < 2 * width ? count : first + width;
    double scale = typical;
    for (int64_t i = first; i < end; ++i) scale = std::max<double>(scale, size_of(expected.floats[i]));
    for (int64_t i = first; i < end; ++i) {
      const double a = actual.floats[i];
      const double e = expected.floats[i];
      if (std::abs(a - e) <= worst.error * scale || a == e || (std::isnan(a) && std::isnan(e))) continue;
      if (!std::isfinite(a - e)) return {INFINITY, i, a, e};
      worst = {std::abs(a - e) / scale, i, a, e};
    }
  }
  return worst;
}

std::string describe(const Difference& difference, double tolerance, const ir::Type& type) {
  std::string place;
  for (size_t axis = 0; axis < type.rank(); ++axis) {
    const int64_t steps = difference.place / type.inner(axis);
    place +=
        fmt::format("{}{}", axis == 0 ? "" : ", ", axis == 0 ? steps : steps % type.shape[axis].constant);
  }
  return fmt::format("an error of {:.2g} ({:.2g} is allowed): at [{}] it gave {:.7g} for {:.7g}",
                     difference.error, tolerance, place, difference.actual, difference.expected);
}

double tolerance_for(uint32_t rounds, Data data) {
  // By what is rounded, and then by the data. Weights rounded to F16 are inexact whatever the input.
  constexpr double table[4][3] = {
      {1e-5, 2e-5, 1e-3}, {1e-5, 2e-3, 3e-2}, {1e-3, 4e-3, 3e-2}, {1e-5, 2e-2, 1e-1}};
  double tolerance = 0;
  for (int kind = 0; kind < 4; ++kind) {
    if (kind == 0 || (rounds >> kind & 1) != 0)
      tolerance = std::max(tolerance, table[kind][static_cast<int>(data)]);
  }
  return tolerance;
}

uint32_t rounds_of(const Part& part, const Part::Step& step) {
  uint32_t rounds = 0;
  for (const int32_t kernel : step.kernels) rounds |= 1U << (part.device().kernels()[kernel].rounds & 3);
  return rounds;
}

uint32_t rounds_of(const Program& program) {
  uint32_t rounds = 0;
  for (const Part& part : program.parts()) {
    for (const Part::Step& step : part.steps()) rounds |= rounds_of(part, step);
  }
  return rounds;
}

}  // namespace quern
