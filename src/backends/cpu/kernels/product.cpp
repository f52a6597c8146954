// A fused product: the order in which panels meet the input, and what is done with their sums.
#include "backends/cpu/kernels/float_product.h"
#include "backends/cpu/kernels/windows.h"

namespace quern::cpu {
namespace {

constexpr int64_t most_group_rows = 264;
constexpr int64_t small_group_rows = 24;
constexpr int64_t strips_at_once = 4;
// A pass's float weights stay in the second-level cache while the next pass's arrive.
constexpr int64_t float_pass_bytes = 320 << 10;
// Pieces shorter than this are quicker to copy into whole rows than to visit.
constexpr int64_t shortest_piece = 16;
static_assert(most_group_rows % small_group_rows == 0 && small_group_rows % token_tile == 0 &&
              small_group_rows % float_tile == 0);

struct Workspace {
  alignas(cache_line) uint8_t unpacked[unpacked_chunk_bytes];
  Floats totals[2][strips_at_once * most_group_rows];  // of the weight and the multiplier: [strip, row]
  // Then room to pack a pass's strips, for weights that are in file layout; then a convolution's WindowRoom.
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

// Finds the pieces of a tile's rows.
class RowSource {
 public:
  static int64_t room_bytes(int64_t columns, int64_t taps) {
    if (taps == 0) return 0;
    return taps * float_tile * 8 + 4 * (columns / taps < shortest_piece ? float_tile * columns : columns);
  }

  RowSource(const Product& job, uint8_t* room) : job_(job) {
    if (job.windows == nullptr) return;
    starts_ = reinterpret_cast<const float**>(room);
    floats_ = reinterpret_cast<float*>(starts_ + job.windows->taps() * float_tile);
    if (!copies()) std::fill_n(floats_, job.windows->channels, 0.0F);
  }

  FloatRows rows(Range range) {
    const int64_t count = range.end - range.begin;
    const int64_t columns = job_.weight.columns;
    if (job_.windows == nullptr || copies()) {
      for (int64_t row = 0; row < count; ++row) {
        if (job_.windows != nullptr)
          copy_window(*job_.windows, job_.input.values, range.begin + row, 0, floats_ + row * columns);
        plain_[row] = job_.windows != nullptr ? floats_ + row * columns
                                              : job_.input.values + (range.begin + row) * columns;
      }
      return {plain_, 1, columns, count};
    }
    const ir::WindowGrid& grid = *job_.windows;
    for (int64_t row = 0; row < count; ++row) {
      const float** start = starts_ + row;
      for_each_tap(grid, job_.input.values, range.begin + row, [&](const float* source) {
        *start = source != nullptr ? source : floats_;
        start += float_tile;
      });
    }
    return {starts_, grid.taps(), grid.channels, count};
  }

 private:
  bool copies() const { return job_.windows->channels < shortest_piece; }

  const Product& job_;
  const float* plain_[float_tile] = {};
  const float** starts_ = nullptr;
  float* floats_ = nullptr;  // a tile's copied windows, or the zeros that stand for padding
};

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
    if (turn == panels * chunks) return std::pair(panels, int64_t{0});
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
                   if (output.values != nullptr) fetch_ahead(output.values, row, column);
                   writer.write(row, column, output.columns - column, sums);
                 });
}

// Float weights meet one tile of rows at a time, so that its sums are still in the first-level cache when
// they are finished. Quantised weights are unpacked once for all rows.
void run_pass(const Product& job, const ProductPlan& plan, Range pass, Range all_rows, Workspace& workspace) {
  auto* room = reinterpret_cast<uint8_t*>(&workspace + 1);
  const Matrix* weights[] = {&job.weight, &job.multiplier};
  const uint8_t* data[] = {packed_strips(job.weight, pass, room),
                           packed_strips(job.multiplier, pass, room + packing_bytes(job.weight))};
  RowSource source(job, room + packing_bytes(job.weight) + packing_bytes(job.multiplier));
  const int64_t pass_bytes = (pass.end - pass.begin) * job.weight.strip_bytes();
  const int64_t tiles = divide_up(all_rows.end - all_rows.begin, float_tile);
  const bool more_follow = plan.all_floats && job.weight.packed && pass.end < job.weight.strips();
  SlowFetch fetch(data[0] + pass_bytes, more_follow ? pass_bytes : 0,
                  tiles * (pass.end - pass.begin) * panels_per_strip *
                      divide_up(job.weight.columns, float_fetch_columns));

  const int64_t row_step = plan.all_floats ? float_tile : most_group_rows;
  for (int64_t first_row = all_rows.begin; first_row < all_rows.end; first_row += row_step) {
    const Range rows = {first_row, std::min(first_row + row_step, all_rows.end)};
    FloatRows x = {};
    if (plan.all_floats) x = source.rows(rows);
    for (int64_t first = pass.begin; first < pass.end; first += strips_at_once) {
      const Range strips = {first, std::min(first + strips_at_once, pass.end)};
      for (int which = 0; which < 2 && weights[which]->format != nullptr; ++which) {
        const Matrix& weight = *weights[which];
        const uint8_t* start = data[which] + (first - pass.begin) * weight.strip_bytes();
        Floats* totals = workspace.totals[which];
        if (weight.format->quantised()) {
          multiply_integers(job, weight, start, strips.end - first, rows, totals, workspace);
          continue;
        }
        for (int64_t row = rows.begin; row < rows.end; row += float_tile) {
          if (!plan.all_floats) x = source.rows({row, std::min(row + float_tile, rows.end)});
          for (int64_t strip = 0; strip < strips.end - first; ++strip) {
            multiply_floats(*weight.format, start + strip * weight.strip_bytes(),
                            weight.rows - (first + strip) * strip_rows, x,
                            totals + strip * (rows.end - rows.begin) + (row - rows.begin), fetch,
                            job.streams);
          }
        }
      }
      finish(job, strips, rows, workspace);
    }
  }
}

}  // namespace

ProductPlan::ProductPlan(const Matrix& weight, const Matrix& multiplier)
    : group_rows(most_group_rows),
      pass_strips(strips_at_once),
      all_floats(!weight.format->quantised() &&
                 (multiplier.format == nullptr || !multiplier.format->quantised())) {
  if (!all_floats || packing_bytes(weight) + packing_bytes(multiplier) > 0) return;
  const int64_t strip_bytes = weight.strip_bytes() * (multiplier.format == nullptr ? 1 : 2);
  pass_strips = std::max<int64_t>(float_pass_bytes / strip_bytes, 1);
  if (pass_strips >= weight.strips()) group_rows = small_group_rows;  // nothing is read twice from afar
}

int64_t product_workspace_bytes(const Matrix& weight, const Matrix& multiplier, int64_t taps) {
  return static_cast<int64_t>(sizeof(Workspace)) + packing_bytes(weight) + packing_bytes(multiplier) +
         RowSource::room_bytes(weight.columns, taps);
}

void run_product(const Product& product, Range units, uint8_t* workspace) {
  const ProductPlan plan(product.weight, product.multiplier);
  const int64_t all_strips = product.weight.strips();
  while (units.begin < units.end) {
    const int64_t first_row = units.begin / all_strips * plan.group_rows;
    const int64_t first = units.begin % all_strips;
    const int64_t count = std::min({plan.pass_strips, all_strips - first, units.end - units.begin});
    run_pass(product, plan, {first, first + count},
             {first_row, std::min(first_row + plan.group_rows, product.output.rows)},
             *reinterpret_cast<Workspace*>(workspace));
    units.begin += count;
  }
}

}  // namespace quern::cpu
