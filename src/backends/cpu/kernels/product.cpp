// A fused product: the order in which panels meet the input, and what is done with their sums.
#include "backends/cpu/kernels/math.h"
#include "backends/cpu/kernels/panel_product.h"

namespace quern::cpu {
namespace {

static_assert(product_group_rows % token_tile == 0);

struct Workspace {
  alignas(cache_line) uint8_t unpacked[unpacked_chunk_bytes];
  Floats totals[2][strips_per_pass * product_group_rows];  // of the weight and the multiplier: [strip, row]
  // Then room to pack a pass's strips, for weights that are in file layout.
};

// Fills totals[strip, row] for a few strips.
void multiply(const Matrix& weight, Range strips, const Activations& input, Range rows, Floats* totals,
              Workspace& workspace) {
  const uint8_t* data = weight.data + strips.begin * weight.strip_bytes();
  if (!weight.packed) {
    auto* packed = reinterpret_cast<uint8_t*>(&workspace + 1);
    pack(*weight.format, weight.columns, data,
         std::min(weight.rows, strips.end * strip_rows) - strips.begin * strip_rows, packed);
    data = packed;
  }
  const PanelProduct product = weight.format->quantised() ? integer_panel_product(*weight.format)
                                                          : float_panel_product(*weight.format);
  const int64_t row_count = rows.end - rows.begin;
  const int64_t panels = (strips.end - strips.begin) * panels_per_strip;
  const int64_t panel_bytes = weight.row_bytes() * panel_rows;
  const int64_t step = input.rows == 1 ? weight.columns : chunk_columns;
  const int64_t step_bytes = weight.format->bytes_for(step) * panel_rows;
  std::fill_n(totals, (strips.end - strips.begin) * row_count, Floats{});
  for (int64_t column = 0, offset = 0; column < weight.columns; column += step, offset += step_bytes) {
    const Range columns = {column, std::min(column + step, weight.columns)};
    for (int64_t panel = 0; panel < panels; ++panel) {
      const int64_t coming = panel + 1 < panels             ? (panel + 1) * panel_bytes + offset
                             : columns.end < weight.columns ? offset + step_bytes
                                                            : panels * panel_bytes;
      F32* sums = &totals[panel / panels_per_strip * row_count][panel % panels_per_strip * panel_vectors];
      product({data + panel * panel_bytes, input, rows, columns, sums, workspace.unpacked, data + coming});
    }
  }
}

void finish(const Product& job, Range strips, Range rows, const Workspace& workspace) {
  const Activations output = job.output;
  const int64_t first = strips.begin * strip_rows;
  const int64_t count = std::min(output.columns, strips.end * strip_rows) - first;
  const int64_t row_count = rows.end - rows.begin;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    write_each(output, row, first, count, [&](int64_t offset, int64_t left) QUERN_INLINE_LAMBDA {
      const auto total = [&](int which) {
        return workspace.totals[which][offset / strip_rows * row_count + row - rows.begin]
                               [static_cast<int>(offset % strip_rows / lanes)];
      };
      F32 y = total(0);
      if (job.bias != nullptr) y += load_some(job.bias + first + offset, left);
      if (job.activation) y = evaluate(*job.activation, y);
      if (job.multiplier.format != nullptr) y *= total(1);
      if (job.residual != nullptr) y += load_some(job.residual + row * output.columns + first + offset, left);
      return y;
    });
  }
}

}  // namespace

int64_t product_workspace_bytes(const Matrix& weight, const Matrix& multiplier) {
  const auto packing = [](const Matrix& m) { return m.format == nullptr || m.packed ? 0 : m.strip_bytes(); };
  return static_cast<int64_t>(sizeof(Workspace)) +
         strips_per_pass * std::max(packing(weight), packing(multiplier));
}

void run_product(const Product& product, Range units, uint8_t* workspace) {
  auto& room = *reinterpret_cast<Workspace*>(workspace);
  const int64_t all_strips = product.weight.strips();
  while (units.begin < units.end) {
    const int64_t first_row = units.begin / all_strips * product_group_rows;
    const Range rows = {first_row, std::min(first_row + product_group_rows, product.input.rows)};
    const int64_t first = units.begin % all_strips;
    const Range strips = {first,
                          first + std::min({strips_per_pass, all_strips - first, units.end - units.begin})};
    multiply(product.weight, strips, product.input, rows, room.totals[0], room);
    if (product.multiplier.format != nullptr) {
      multiply(product.multiplier, strips, product.input, rows, room.totals[1], room);
    }
    finish(product, strips, rows, room);
    units.begin += strips.end - strips.begin;
  }
}

}  // namespace quern::cpu
