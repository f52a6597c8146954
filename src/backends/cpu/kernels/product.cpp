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
  // Many rows of input go chunk by chunk, so that each is loaded once for all panels. A few stay in cache
  // anyway, and then it matters more that the weights are read in order.
  const int64_t chunks = divide_up(weight.columns, step);
  const auto place = [&](int64_t turn) {
    if (turn == panels * chunks) return std::pair(panels, int64_t{0});
    return row_count > 32 ? std::pair(turn % panels, turn / panels) : std::pair(turn / chunks, turn % chunks);
  };
  for (int64_t turn = 0; turn < panels * chunks; ++turn) {
    const auto [panel, chunk] = place(turn);
    const auto [next_panel, next_chunk] = place(turn + 1);
    const Range columns = {chunk * step, std::min((chunk + 1) * step, weight.columns)};
    F32* sums = &totals[panel / panels_per_strip * row_count][panel % panels_per_strip * panel_vectors];
    product({data + panel * panel_bytes, input, rows, columns, sums, workspace.unpacked,
             data + next_panel * panel_bytes + next_chunk * step_bytes});
  }
}

// Each part has a short loop of its own, in which the processor overlaps many rows' long chains of
// operations.
void activate(const Product& job, int64_t strip, std::span<Floats> totals, const Floats* multipliers) {
  const auto each = [&](auto change) QUERN_INLINE_LAMBDA {
    for (size_t row = 0; row < totals.size(); ++row) {
      QUERN_UNROLL
      for (int part = 0; part < Floats::count; ++part)
        totals[row][part] = change(totals[row][part], row, part);
    }
  };
  if (job.bias != nullptr) {
    const int64_t first = strip * strip_rows;
    Floats bias = {};
    std::memcpy(&bias, job.bias + first, std::min(strip_rows, job.output.columns - first) * sizeof(float));
    each([&](F32 y, size_t /*row*/, int part) { return y + bias[part]; });
  }
  if (job.activation) {
    each([function = *job.activation](F32 y, size_t /*row*/, int /*part*/) { return evaluate(function, y); });
  }
  if (job.multiplier.format != nullptr) {
    each([&](F32 y, size_t row, int part) { return y * multipliers[row][part]; });
  }
}

void finish(const Product& job, Range strips, Range rows, Workspace& workspace) {
  const int64_t row_count = rows.end - rows.begin;
  for (int64_t strip = strips.begin, at = 0; strip < strips.end; ++strip, at += row_count) {
    activate(job, strip, std::span(&workspace.totals[0][at], row_count), &workspace.totals[1][at]);
  }
  const Activations output = job.output;
  Writer writer(output);
  const float* residual = job.residual;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Floats* totals = &workspace.totals[0][row - rows.begin];
    for (int64_t column = strips.begin * strip_rows; column < strips.end * strip_rows; column += strip_rows) {
      const int64_t at = row * output.columns + column;
      const int64_t count = output.columns - column;
      Floats y = *totals;
      totals += row_count;
      // A pass touches a short piece of each row, a pattern that the hardware does not foresee.
      for (int line = 0; row + 8 < rows.end && line < int{sizeof y}; line += cache_line) {
        if (residual != nullptr) prefetch(residual + at + 8 * output.columns, line);
        if (output.values != nullptr) prefetch(output.values + at + 8 * output.columns, line);
      }
      if (residual != nullptr) {
        QUERN_UNROLL
        for (int part = 0; part < Floats::count; ++part) {
          if (count > part * lanes) y[part] += load_some(residual + at + part * lanes, count - part * lanes);
        }
      }
      writer.write(row, column, count, y);
    }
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
