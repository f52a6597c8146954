// A fused product: the order in which panels meet the input, and what is done with their sums.
#include <numeric>

#include "backends/cpu/kernels/math.h"
#include "backends/cpu/kernels/row_source.h"

namespace quern::cpu {
namespace {

constexpr int64_t small_group_rows = 12;
constexpr int64_t group_step = std::lcm(small_group_rows, token_tile);
constexpr int64_t most_group_rows = round_up(264, group_step);
constexpr int64_t strips_at_once = 4;
// A pass's float weights stay in the second-level cache while the next pass's arrive.
constexpr int64_t float_pass_bytes = 320 << 10;
static_assert(small_group_rows % float_tile == 0);

struct Workspace {
  alignas(cache_line) uint8_t unpacked[unpacked_chunk_bytes];
  Floats totals[2][strips_at_once * most_group_rows];  // of the weight and the multiplier: [strip, row]
  // Then room to pack a pass's strips, for weights that are in file layout; then a RowSource's room.
};

int64_t packing_bytes(const Matrix& weight) {
  return weight.format == nullptr || weight.packed
             ? 0
             : round_up(strips_at_once * weight.strip_bytes(), cache_line);
}

// The packed form of these strips, in `room` if the matrix has none.
const uint8_t* packed_strips(const Matrix& weight, Range strips, uint8_t* room) {
  if (weight.format == nullptr) return nullptr;
  const uint8_t* data = weight.data + strips.begin * weight.strip_bytes();
  if (weight.packed) return data;
  pack(*weight.format, weight.columns, data,
       std::min(weight.rows, strips.end * strip_rows) - strips.begin * strip_rows, room);
  return room;
}

// Fills totals[strip, row] for a few strips of a quantised weight.
void multiply_integers(const Product& job, const Matrix& weight, const uint8_t* data, int64_t strips,
                       Range rows, Floats* totals, Workspace& workspace) {
  const PanelProduct product = integer_panel_product(*weight.format);
  const int64_t row_count = rows.end - rows.begin;
  const int64_t panels = strips * panels_per_strip;
  const int64_t panel_bytes = weight.row_bytes() * panel_rows;
  const int64_t step = job.streams ? weight.columns : chunk_columns;
  const int64_t step_bytes = weight.format->bytes_for(step) * panel_rows;
  std::fill_n(totals, strips * row_count, Floats{});
  // Many rows of input go chunk by chunk, so that each is loaded once for all panels. A few stay in cache
  // anyway, and then it matters more that the weights are read in order.
  const int64_t chunks = divide_up(weight.columns, step);
  const auto place = [&](int64_t turn) {
    // Only a prefetch may go past the end.
    if (turn == panels * chunks) return std::pair(can_prefetch ? panels : 0, int64_t{0});
    return row_count > 32 ? std::pair(turn % panels, turn / panels) : std::pair(turn / chunks, turn % chunks);
  };
  for (int64_t turn = 0; turn < panels * chunks; ++turn) {
    const auto [panel, chunk] = place(turn);
    const auto [next_panel, next_chunk] = place(turn + 1);
    const Range columns = {chunk * step, std::min((chunk + 1) * step, weight.columns)};
    F32* sums = &totals[panel / panels_per_strip * row_count][panel % panels_per_strip * panel_vectors];
    product({data + panel * panel_bytes, job.input, rows, columns, sums, workspace.unpacked,
             data + next_panel * panel_bytes + next_chunk * step_bytes, job.streams});
  }
}

// Calls visit(sums, row, column) for each strip of each row.
QUERN_INLINE void for_each_total(Floats* totals, Range strips, Range rows, auto visit) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    Floats* sums = totals + (row - rows.begin);
    for (int64_t strip = strips.begin; strip < strips.end; ++strip, sums += rows.end - rows.begin) {
      visit(*sums, row, strip * strip_rows);
    }
  }
}

// Each part has a short loop of its own, in which the processor overlaps many rows' long chains of
// operations.
void finish(const Product& job, Range strips, Range rows, Workspace& workspace) {
  const Epilogue& epilogue = job.epilogue;
  const Activations output = job.output;
  Floats* totals = workspace.totals[0];
  auto* numbers = reinterpret_cast<float*>(totals);
  const int64_t row_count = rows.end - rows.begin;
  const int64_t count = (strips.end - strips.begin) * row_count * strip_rows;
  for (int64_t strip = strips.begin; epilogue.bias != nullptr && strip < strips.end; ++strip) {
    const int64_t first = strip * strip_rows;
    QUERN_UNROLL
    for (int part = 0; part < Floats::count; ++part) {
      const int64_t left = output.columns - first - part * lanes;
      const F32 bias = left > 0 ? load_some(epilogue.bias + first + part * lanes, left) : F32{};
      for (Floats& sums : std::span(totals + (strip - strips.begin) * row_count, row_count))
        sums[part] += bias;
    }
  }
  if (epilogue.activation) unary(*epilogue.activation, numbers, numbers, count);
  if (job.multiplier.format != nullptr) {
    binary(ir::Binary::Function::multiply, numbers, reinterpret_cast<float*>(workspace.totals[1]), false,
           numbers, count);
  }
  // A pass touches a short piece of each row, a pattern that the hardware does not foresee.
  const auto fetch_ahead = [&](const float* matrix, int64_t row, int64_t column) {
    for (int line = 0; line < int{sizeof(Floats)}; line += cache_line) {
      prefetch(matrix, 4 * ((row + float_tile) * output.columns + column) + line);
    }
  };
  if (const float* residual = epilogue.residual) {
    for_each_total(totals, strips, rows, [&](Floats& sums, int64_t row, int64_t column) QUERN_INLINE_LAMBDA {
      fetch_ahead(residual, row, column);
      QUERN_UNROLL
      for (int part = 0; part < Floats::count; ++part) {
        const int64_t at = column + part * lanes;
        if (at < output.columns)
          sums[part] += load_some(residual + row * output.columns + at, output.columns - at);
      }
    });
  }
  if (epilogue.last_activation) unary(*epilogue.last_activation, numbers, numbers, count);
  Writer writer(output);
  for_each_total(totals, strips, rows,
                 [&](const Floats& sums, int64_t row, int64_t column) QUERN_INLINE_LAMBDA {
                   if (job.output_rows != nullptr) {
                     row = job.output_rows[row];
                   } else if (output.values != nullptr) {
                     fetch_ahead(output.values, row, column);
                   }
                   writer.write(row, column, output.columns - column, sums);
                 });
}

// Some strips times some rows.
class Pass {
 public:
  Pass(const Product& job, const ProductPlan& plan, Range strips, Range rows, Workspace& workspace)
      : job_(job),
        strips_(strips),
        rows_(rows),
        workspace_(workspace),
        data_{packed_strips(job.weight, strips, room()),
              packed_strips(job.multiplier, strips, room() + packing_bytes(job.weight))},
        source_(job, room() + packing_bytes(job.weight) + packing_bytes(job.multiplier)),
        fetch_(fetch_of_next(plan)) {}

  // Sums go straight from registers to the output.
  void run_direct() {
    const FloatProduct product = float_product(*job_.weight.format);
    const int64_t column = strips_.begin * strip_rows;
    const int64_t columns = job_.output.columns;
    FloatTarget target = {nullptr, columns, strip_rows, columns - column, job_.epilogue};
    if (job_.epilogue.bias != nullptr) target.epilogue.bias += column;
    for (int64_t row = rows_.begin; row < rows_.end; row += float_tile) {
      target.values = job_.output.values + row * columns + column;
      if (job_.epilogue.residual != nullptr)
        target.epilogue.residual = job_.epilogue.residual + row * columns + column;
      product(data_[0], strips_.end - strips_.begin,
              source_.rows({row, std::min(row + float_tile, rows_.end)}), target, fetch_, job_.streams);
    }
  }

  // Sums wait in the workspace. Quantised weights are unpacked once for all rows; float ones take a tile of
  // rows at a time, so that the sums are still in the first-level cache when they are finished.
  void run_staged(int64_t row_step) {
    for (int64_t first_row = rows_.begin; first_row < rows_.end; first_row += row_step) {
      const Range rows = {first_row, std::min(first_row + row_step, rows_.end)};
      for (int64_t first = strips_.begin; first < strips_.end; first += strips_at_once) {
        const Range strips = {first, std::min(first + strips_at_once, strips_.end)};
        multiply(job_.weight, 0, strips, rows);
        if (job_.multiplier.format != nullptr) multiply(job_.multiplier, 1, strips, rows);
        finish(job_, strips, rows, workspace_);
      }
    }
  }

 private:
  uint8_t* room() const { return reinterpret_cast<uint8_t*>(&workspace_ + 1); }

  SlowFetch fetch_of_next(const ProductPlan& plan) const {
    if (!plan.all_floats || !job_.weight.packed || job_.streams || strips_.end == job_.weight.strips())
      return {};
    const int64_t count = strips_.end - strips_.begin;
    const int64_t steps = divide_up(rows_.end - rows_.begin, float_tile) * count * panels_per_strip *
                          divide_up(job_.weight.columns, float_fetch_columns);
    return {data_[0] + count * job_.weight.strip_bytes(), count * job_.weight.strip_bytes(), steps};
  }

  void multiply(const Matrix& weight, int which, Range strips, Range rows) {
    const uint8_t* data = data_[which] + (strips.begin - strips_.begin) * weight.strip_bytes();
    const int64_t count = strips.end - strips.begin;
    Floats* totals = workspace_.totals[which];
    if (weight.format->quantised())
      return multiply_integers(job_, weight, data, count, rows, totals, workspace_);
    const int64_t row_count = rows.end - rows.begin;
    // What no column fills is computed on too, and must not be a slow subnormal.
    if (strips.end * strip_rows > weight.rows)
      std::fill_n(totals + (count - 1) * row_count, row_count, Floats{});
    for (int64_t row = rows.begin; row < rows.end; row += float_tile) {
      const FloatTarget target = {reinterpret_cast<float*>(totals + (row - rows.begin)), strip_rows,
                                  row_count * strip_rows, weight.rows - strips.begin * strip_rows};
      float_product (*weight.format)(data, count, source_.rows({row, std::min(row + float_tile, rows.end)}),
                                     target, fetch_, job_.streams);
    }
  }

  const Product& job_;
  Range strips_;
  Range rows_;
  Workspace& workspace_;
  const uint8_t* data_[2];  // of the weight and the multiplier, packed
  RowSource source_;
  SlowFetch fetch_;
};

}  // namespace

ProductPlan::ProductPlan(const Matrix& weight, const Matrix& multiplier, int64_t rows)
    : group_rows(most_group_rows),
      pass_strips(strips_at_once),
      all_floats(!weight.format->quantised() &&
                 (multiplier.format == nullptr || !multiplier.format->quantised())) {
  if (!all_floats || packing_bytes(weight) + packing_bytes(multiplier) > 0) return;
  const int64_t strip_bytes = weight.strip_bytes() * (multiplier.format == nullptr ? 1 : 2);
  pass_strips = std::max<int64_t>(float_pass_bytes / strip_bytes, 1);
  by_rows = pass_strips >= weight.strips() && 4 * rows > weight.rows && rows > 8 * small_group_rows;
  // Otherwise groups are equal, so that threads can have equal shares.
  group_rows = by_rows ? small_group_rows
                       : round_up(divide_up(rows + 1, divide_up(rows + 1, most_group_rows)), group_step);
}

int64_t product_workspace_bytes(const Matrix& weight, const Matrix& multiplier, int64_t taps) {
  return static_cast<int64_t>(sizeof(Workspace)) + packing_bytes(weight) + packing_bytes(multiplier) +
         RowSource::room_bytes(weight.columns, taps);
}

void run_product(const Product& product, Range units, uint8_t* workspace) {
  const ProductPlan plan(product.weight, product.multiplier, product.output.rows);
  const bool direct = plan.all_floats && product.multiplier.format == nullptr &&
                      product.output.blocks == nullptr && product.output_rows == nullptr &&
                      is_cheap(product.epilogue.activation) && is_cheap(product.epilogue.last_activation);
  const int64_t all_strips = product.weight.strips();
  while (units.begin < units.end) {
    const int64_t first_row = units.begin / all_strips * plan.group_rows;
    const int64_t first = units.begin % all_strips;
    const int64_t count = std::min({plan.pass_strips, all_strips - first, units.end - units.begin});
    const int64_t groups = plan.by_rows && count == all_strips ? (units.end - units.begin) / all_strips : 1;
    Pass pass(product, plan, {first, first + count},
              {first_row, std::min(first_row + groups * plan.group_rows, product.output.rows)},
              *reinterpret_cast<Workspace*>(workspace));
    direct ? pass.run_direct() : pass.run_staged(plan.all_floats ? float_tile : most_group_rows);
    units.begin += groups * count;
  }
}

}  // namespace quern::cpu
