// Products and convolutions.
#include <algorithm>

#include "backends/cpu/emit.h"

namespace quern::cpu {
namespace {

struct EpilogueOperands {
  EpilogueOperands(StepBuilder& steps, const kit::Group& group)
      : parts(group.epilogue), bias(steps.read(parts.bias)), residual(steps.read(parts.residual)) {
    for (const kit::KernelId fusion : group.fusions) steps.use(fusion);
  }

  Epilogue at(const Frame& frame) const {
    return {frame.at<float>(bias.buffer), parts.activation, frame.at<float>(residual.buffer),
            parts.last_activation};
  }

  kit::Epilogue parts;
  Operand bias, residual;
};

// The graph, which these point into, outlives its steps.
struct GridOperands {
  const ir::Window* window;
  const ir::Type* image;
  const ir::Type* places;

  ir::WindowGrid at(const Frame& frame) const { return {*window, *image, *places, frame.sizes}; }
};

// With no `grid`, the input's own rows are multiplied.
void emit_product(const Site& site, std::optional<GridOperands> grid) {
  StepBuilder& steps = site.steps;
  const Format& format = *steps.graph()[site.in[1]].as<ir::Weight>()->format;
  const auto streamer = grid ? std::nullopt : steps.switches().usable(row_for("matmul.row", format));
  if (streamer) steps.use(*streamer);
  const Operand x = steps.read_input(site.group);
  const MatrixOperand weight = steps.read_matrix(site.in[1]);
  const MatrixOperand multiplier = steps.read_matrix(site.group.epilogue.multiplier);
  bool can_stream = streamer.has_value();
  if (const Format* second = multiplier.shape.format) {
    steps.use(row_for("matmul.tile", *second));
    can_stream &= steps.switches().usable(row_for("matmul.row", *second)).has_value();
  }
  const EpilogueOperands epilogue(steps, site.group);
  const Operand y = steps.write(site.id, true);
  const int64_t strips = weight.shape.strips();
  const int64_t strip_bytes = weight.shape.strip_bytes();
  const int64_t bytes = strips * strip_bytes * (multiplier.shape.format == nullptr ? 1 : 2);
  steps.add(
      {.work =
           [=](const Frame& frame) {
             const int64_t rows = y.rows(frame);
             const ProductPlan plan(weight.shape, multiplier.shape, rows);
             const int64_t claim = plan.by_rows ? INT64_MAX : rows < 8 ? strips : plan.pass_strips;
             const int64_t cost = bytes * divide_up(rows, 8) + (plan.by_rows ? 4 * rows * y.columns : 0);
             return Work{strips * divide_up(rows, plan.group_rows), cost, claim,
                         can_stream && rows == 1 ? streamer.value_or(-1) : -1, plan.all_floats && rows >= 8};
           },
       .run =
           [=](const Frame& frame, Range units, uint8_t* workspace) {
             const auto windows = grid ? std::optional(grid->at(frame)) : std::nullopt;
             run_product(
                 {x.activations(frame), weight.matrix(frame), multiplier.matrix(frame), epilogue.at(frame),
                  y.activations(frame), can_stream && y.rows(frame) == 1, windows ? &*windows : nullptr},
                 units, workspace);
           },
       .weights =
           [=](const Frame& frame, Range units) {
             const int64_t first = units.begin % strips;
             const int64_t count = std::min(units.end - units.begin, weight.shape.rows / strip_rows - first);
             return std::span(weight.matrix(frame).data + first * strip_bytes, count * strip_bytes);
           },
       .workspace_bytes =
           product_workspace_bytes(weight.shape, multiplier.shape, grid ? taps_of(*grid->window) : 0)});
}

void emit_winograd(const Site& site, const GridOperands& grid, kit::KernelId kernel) {
  site.steps.use(kernel);
  const Operand x = site.steps.read(site.in[0]);
  const MatrixOperand weight = site.steps.read_matrix(site.in[1]);
  const EpilogueOperands epilogue(site.steps, site.group);
  const Operand y = site.steps.write(site.id);
  const int64_t strips = weight.shape.strips();
  site.steps.add(
      {.work =
           [=](const Frame& frame) {
             return Work{winograd_bands(grid.at(frame)) * strips,
                         y.rows(frame) * strips * weight.shape.columns, INT64_MAX, kernel, true};
           },
       .run =
           [=](const Frame& frame, Range units, uint8_t* workspace) {
             const ir::WindowGrid windows = grid.at(frame);
             run_winograd({x.activations(frame),
                           weight.matrix(frame),
                           {},
                           epilogue.at(frame),
                           y.activations(frame),
                           false,
                           &windows},
                          units, workspace);
           },
       .workspace_bytes = winograd_workspace_bytes(weight.shape, grid.places->shape.end()[-2].constant)});
}

}  // namespace

bool is_pointwise(const ir::Conv& op) { return op.window == ir::Window(op.window.size()); }

void emit(const Site& site, const ir::Matmul& /*op*/) { emit_product(site, std::nullopt); }

void emit(const Site& site, const ir::Conv& op) {
  if (is_pointwise(op)) return emit_product(site, std::nullopt);
  const GridOperands grid = {&op.window, &site.type(0), &site.result()};
  const auto winograd = site.steps.switches().usable("conv.winograd");
  if (winograd && suits_winograd(op.window, site.type(0))) {
    return emit_winograd(site, grid, *winograd);
  }
  emit_product(site, grid);
}

void emit(const Site& site, const ir::DepthwiseConv& op) {
  const GridOperands grid = {&op.window, &site.type(0), &site.result()};
  const Operand x = site.steps.read(site.in[0]);
  const Operand filter = site.steps.read(site.in[1]);
  const EpilogueOperands epilogue(site.steps, site.group);
  const Operand y = site.steps.write(site.id);
  site.steps.add({.work =
                      [=](const Frame& frame) {
                        const ir::WindowGrid g = grid.at(frame);
                        return Work{
                            g.batch * g.places_down * divide_up(g.places_across, depthwise_unit_places),
                            g.places() * g.channels * (4 + g.taps() / 4), INT64_MAX, -1, true};
                      },
                  .run =
                      [=](const Frame& frame, Range units, uint8_t*) {
                        depthwise_conv(grid.at(frame), x.row(frame), filter.row(frame), epilogue.at(frame),
                                       y.row(frame), units);
                      }});
}

namespace {

// A step whose units are the result's rows, which kernel(grid, input, row, frame, workspace) makes.
void emit_windowed(const Site& site, const GridOperands& grid, const Operand& y, int64_t workspace_bytes,
                   auto kernel) {
  const Operand x = site.steps.read(site.in[0]);
  const int64_t cost = 4 * grid.image->columns() * taps_of(*grid.window);
  site.steps.add({.work =
                      [=](const Frame& frame) {
                        return Work{.units = y.rows(frame), .cost = y.rows(frame) * cost, .in_shares = true};
                      },
                  .run =
                      [=](const Frame& frame, Range rows, uint8_t* workspace) {
                        const ir::WindowGrid g = grid.at(frame);
                        for (int64_t row = rows.begin; row < rows.end; ++row)
                          kernel(g, x.row(frame), row, frame, workspace);
                      },
                  .workspace_bytes = workspace_bytes});
}

}  // namespace

void emit(const Site& site, const ir::Windows& op) {
  const Operand y = site.steps.write(site.id, true);
  emit_windowed(site, {&op.window, &site.type(0), &site.result()}, y,
                y.blocks == no_buffer ? 0 : 4 * y.columns,
                [y, fill = op.fill](const auto& grid, const float* x, int64_t row, const Frame& frame,
                                    uint8_t* workspace) {
                  if (y.blocks == no_buffer) return copy_window(grid, x, row, fill, y.row(frame, row));
                  copy_window(grid, x, row, fill, reinterpret_cast<float*>(workspace));
                  write_row(reinterpret_cast<float*>(workspace), y.activations(frame), row);
                });
}

void emit(const Site& site, const ir::OverlapAdd& op) {
  const Operand y = site.steps.write(site.id);
  emit_windowed(site, {&op.window, &site.result(), &site.type(0)}, y, 0,
                [y](const auto& grid, const float* x, int64_t row, const Frame& frame, uint8_t*) {
                  overlap_add(grid, x, row, y.row(frame, row));
                });
}

void emit(const Site& site, const ir::Pool& op) {
  const Operand y = site.steps.write(site.id);
  emit_windowed(site, {&op.window, &site.type(0), &site.result()}, y, 0,
                [y, function = op.function](const auto& grid, const float* x, int64_t row, const Frame& frame,
                                            uint8_t*) { pool(function, grid, x, row, y.row(frame, row)); });
}

}  // namespace quern::cpu
