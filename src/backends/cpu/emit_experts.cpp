// Expert products. The rows that picked one expert are gathered, so that its weights are read once.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/emit.h"

namespace quern::cpu {
namespace {

// The rows of the result that one expert makes.
struct ExpertGroup {
  int64_t expert;
  int64_t first, count;  // in the order
  int64_t block_bytes;   // where its quantised input starts, for each 32 columns
};

struct ExpertOperands {
  Operand x, picks, y;
  MatrixOperand weight, multiplier;
  std::optional<ir::Unary::Function> activation;
  int64_t experts;
  int groups = no_buffer, order = no_buffer;
  int floats = no_buffer, blocks = no_buffer;  // the gathered input

  // Groups past the last have no rows.
  int64_t most_groups(const Frame& frame) const { return std::min(experts, y.rows(frame)); }
  const ExpertGroup& group(const Frame& frame, int64_t index) const {
    return frame.at<ExpertGroup>(groups)[index];
  }

  int64_t expert_bytes(const Matrix& shape) const {
    if (shape.format == nullptr) return 0;
    return shape.packed ? shape.strips() * shape.strip_bytes() : shape.rows * shape.row_bytes();
  }

  void sort(const Frame& frame, std::span<int32_t> places) const {
    const std::span chosen(picks.indices(frame), y.rows(frame));
    std::ranges::fill(places, 0);
    for (const int32_t expert : chosen) ++places[expert];
    auto* next = frame.at<ExpertGroup>(groups);
    std::fill_n(next, most_groups(frame), ExpertGroup{});
    for (int64_t expert = 0, first = 0, bytes = 0; expert < experts; ++expert) {
      const int64_t count = std::exchange(places[expert], first);
      if (count == 0) continue;
      *next++ = {expert, first, count, bytes};
      first += count;
      bytes += quantised_bytes(count, strip_rows);
    }
    for (int32_t row = 0; row < std::ssize(chosen); ++row)
      frame.at<int32_t>(order)[places[chosen[row]]++] = row;
  }

  Activations input(const Frame& frame, const ExpertGroup& own) const {
    Activations rows = {nullptr, nullptr, own.count, x.columns};
    if (floats != no_buffer) rows.values = frame.at<float>(floats) + own.first * x.columns;
    if (blocks != no_buffer) {
      rows.blocks = reinterpret_cast<ActivationBlock*>(frame.at<uint8_t>(blocks) +
                                                       own.block_bytes * (x.columns / strip_rows));
    }
    return rows;
  }

  void gather(const Frame& frame, const ExpertGroup& own) const {
    const int64_t sharers = y.rows_per_outer / x.rows_per_outer;
    for (int64_t row = 0; row < own.count; ++row)
      write_row(x.row(frame, frame.at<int32_t>(order)[own.first + row] / sharers), input(frame, own), row);
  }

  void multiply(const Frame& frame, const ExpertGroup& own, Range strips, uint8_t* workspace) const {
    Product job = {.input = input(frame, own),
                   .weight = weight.matrix(frame),
                   .multiplier = multiplier.matrix(frame),
                   .epilogue = {.activation = activation},
                   .output = {y.row(frame), nullptr, own.count, y.columns},
                   .streams = own.count == 1,
                   .output_rows = frame.at<int32_t>(order) + own.first};
    for (Matrix* matrix : {&job.weight, &job.multiplier}) matrix->data += own.expert * expert_bytes(*matrix);
    const int64_t step = ProductPlan(job.weight, job.multiplier, own.count).group_rows;
    for (int64_t row = 0, first = 0; row < own.count; row += step, first += job.weight.strips())
      run_product(job, {first + strips.begin, first + strips.end}, workspace);
  }
};

}  // namespace

void emit(const Site& site, const ir::ExpertMatmul& /*op*/) {
  StepBuilder& steps = site.steps;
  const kit::Epilogue& epilogue = site.group.epilogue;
  ExpertOperands e = {.activation = epilogue.activation, .experts = site.type(1).shape[0].constant};
  const auto rows = [&type = site.result()](ir::Sizes sizes) { return type.rows(sizes); };
  const int64_t experts = e.experts;
  const int64_t columns = site.type(0).columns();

  e.picks = steps.read(site.in[2]);
  e.y = {.outer = site.type(2).shape[0], .rows_per_outer = site.type(2).columns()};  // so far, only its rows
  e.groups = steps.new_scratch([=](ir::Sizes) { return experts * int64_t{sizeof(ExpertGroup)}; });
  e.order = steps.new_scratch([=](ir::Sizes sizes) { return 4 * rows(sizes); });
  steps.add({.work = [=](const Frame& frame) { return Work{std::min<int64_t>(rows(frame.sizes), 1)}; },
             .run =
                 [=](const Frame& frame, Range, uint8_t* workspace) {
                   e.sort(frame, std::span(reinterpret_cast<int32_t*>(workspace), experts));
                 },
             .workspace_bytes = 4 * experts});

  steps.use(expert_groups_row);
  steps.access().reads = {e.groups, e.order};
  e.x = steps.read(site.in[0]);
  for (const ir::Id weight : {site.in[1], epilogue.multiplier}) {
    if (weight == ir::no_value) continue;
    if (!matrix_of(steps.graph()[weight]).format->quantised()) {
      if (e.floats == no_buffer)
        e.floats = steps.new_scratch([=](ir::Sizes sizes) { return 4 * rows(sizes) * columns; });
    } else if (e.blocks == no_buffer) {
      e.blocks = steps.new_scratch([=](ir::Sizes sizes) {
        return quantised_bytes(rows(sizes), columns) +
               std::min(experts, rows(sizes)) * quantised_bytes(1, columns);
      });
    }
  }
  const std::vector<int> gathered = steps.access().writes;
  steps.add(
      {.work =
           [=](const Frame& frame) { return Work{e.most_groups(frame), 4 * rows(frame.sizes) * columns, 1}; },
       .run =
           [=](const Frame& frame, Range groups, uint8_t*) {
             for (int64_t index = groups.begin; index < groups.end; ++index)
               e.gather(frame, e.group(frame, index));
           }});

  // A unit is one strip of one group.
  steps.access().reads = gathered;
  steps.access().reads.insert(steps.access().reads.end(), {e.groups, e.order});
  for (const ir::Id weight : {site.in[1], epilogue.multiplier}) {
    if (weight != ir::no_value) steps.use(row_for("expert_matmul", *matrix_of(steps.graph()[weight]).format));
  }
  for (const kit::KernelId fusion : site.group.fusions) steps.use(fusion);
  e.weight = steps.read_matrix(site.in[1]);
  e.multiplier = steps.read_matrix(epilogue.multiplier);
  e.y = steps.write(site.id);
  const int64_t strips = e.weight.shape.strips();
  const int64_t bytes = e.expert_bytes(e.weight.shape) + e.expert_bytes(e.multiplier.shape);
  const auto work = [=](const Frame& frame) {
    const int64_t groups = e.most_groups(frame);
    const int64_t count = rows(frame.sizes);
    return Work{groups * strips, std::max(groups, count / 8) * bytes, count > 8 * groups ? 16 : strips};
  };
  const auto run = [=](const Frame& frame, Range units, uint8_t* workspace) {
    for (int64_t first = units.begin - units.begin % strips; first < units.end; first += strips) {
      e.multiply(frame, e.group(frame, first / strips),
                 {std::max<int64_t>(units.begin - first, 0), std::min(units.end - first, strips)}, workspace);
    }
  };
  steps.add({.work = work,
             .run = run,
             .workspace_bytes = product_workspace_bytes(e.weight.shape, e.multiplier.shape)});
}

void emit(const Site& site, const ir::MixExperts& /*op*/) {
  StepBuilder& steps = site.steps;
  for (const kit::KernelId fusion : site.group.fusions) steps.use(fusion);
  const Operand x = steps.read(site.in[0]);
  const Operand logits = steps.read(site.in[1]);
  const Operand picks = steps.read(site.in[2]);
  const Operand residual = steps.read(site.group.epilogue.residual);
  const Operand y = steps.write(site.id);
  const int64_t count = x.rows_per_outer;
  const auto kernel = [=](const Frame& frame, int64_t token, uint8_t* workspace) {
    const std::span weights(reinterpret_cast<float*>(workspace), count);
    for (int64_t i = 0; i < count; ++i)
      weights[i] = logits.row(frame, token)[picks.indices(frame)[token * count + i]];
    const float highest = std::ranges::max(weights);
    float total = 0;
    for (float& weight : weights) total += weight = std::exp(weight - highest);
    for (float& weight : weights) weight /= total;
    mix_rows(x.row(frame, token * count), weights,
             residual.buffer == no_buffer ? nullptr : residual.row(frame, token), y.row(frame, token),
             y.columns);
  };
  steps.add_for_rows(y, 4 * count * y.columns, kernel, 4 * count);
}

}  // namespace quern::cpu
