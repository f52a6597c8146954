// A 3 x 3 convolution by Winograd's F(2, 3) along each line: two neighbouring outputs take four products of a
// line's taps, not six. Weights and inputs are transformed as they are used, so nothing is stored widened or
// rounded.
#include "backends/cpu/kernels/float_product.h"
#include "backends/cpu/kernels/math.h"

namespace quern::cpu {
namespace {

constexpr int terms = 4;
constexpr int64_t band_pairs = 200;  // enough to pay for transforming a strip of weights

struct Shape {
  Shape(int64_t places_across, int64_t image_channels)
      : channels(image_channels),
        pairs(divide_up(places_across, 2)),
        lines(std::max<int64_t>(band_pairs / pairs, 1)) {}

  int64_t input_stride() const {
    return round_up(channels, 16) + 16;
  }  // so that a tile's rows spread over the cache
  int64_t inputs_of_term() const { return (lines + 2) * pairs * input_stride(); }
  int64_t weights_of_term() const { return 3 * channels * strip_rows; }

  int64_t channels, pairs, lines;
};

// [term, line, pair, channel], for a band's lines and the two after them.
void transform_inputs(const ir::WindowGrid& grid, const Shape& shape, const float* image, Range lines,
                      float* target) {
  for (int64_t line = lines.begin; line < lines.end + 2; ++line) {
    const int64_t y = grid.down.source(line, 0);
    for (int64_t pair = 0; pair < shape.pairs; ++pair, target += shape.input_stride()) {
      const float* sources[terms];
      for (int i = 0; i < terms; ++i) {
        const int64_t x = grid.across.source(2 * pair, i);
        sources[i] = y >= 0 && y < grid.height && x >= 0 && x < grid.width
                         ? image + (y * grid.width + x) * grid.channels
                         : nullptr;
      }
      for (int64_t first = 0; first < grid.channels; first += lanes) {
        F32 d[terms];
        QUERN_UNROLL
        for (int i = 0; i < terms; ++i)
          d[i] = sources[i] != nullptr ? load_some(sources[i] + first, grid.channels - first) : F32{};
        const F32 mixed[terms] = {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
        QUERN_UNROLL
        for (int term = 0; term < terms; ++term)
          store(target + term * shape.inputs_of_term() + first, mixed[term]);
      }
    }
  }
}

// For each term, a packed F32 strip whose columns are [line of the window, channel].
template <const Format& F>
void transform_weights(const Shape& shape, const uint8_t* strip, float* target) {
  for (int index = 0; index < panels_per_strip; ++index) {
    const uint8_t* panel = strip + index * 9 * shape.channels * panel_rows * F.block_bytes;
    for (int64_t column = 0; column < 3 * shape.channels; ++column, target += panel_rows) {
      const int64_t first = column + column / shape.channels * 2 * shape.channels;
      QUERN_UNROLL
      for (int side = 0; side < panel_vectors; ++side) {
        const auto tap = [&](int across) {
          return packed_floats<F>(panel, first + across * shape.channels, side);
        };
        const F32 ends = tap(0) + tap(2);
        const F32 mixed[terms] = {tap(0), (ends + tap(1)) * 0.5F, (ends - tap(1)) * 0.5F, tap(2)};
        QUERN_UNROLL
        for (int term = 0; term < terms; ++term)
          store(target + term * shape.weights_of_term() + side * lanes, mixed[term]);
      }
    }
  }
}

QUERN_INLINE void activate(std::optional<ir::Unary::Function> function, F32 (&y)[2]) {
  if (!function || is_cheap(function)) return apply_cheap(function, y);
  F32 copy[2] = {y[0], y[1]};  // so that the usual case stays in registers
  unary(*function, reinterpret_cast<float*>(copy), reinterpret_cast<float*>(copy), 2 * lanes);
  y[0] = copy[0];
  y[1] = copy[1];
}

// `row` is the output's, of the pair's first place.
QUERN_INLINE void finish_pair(const Product& job, const Floats (&sums)[terms][float_tile], int64_t index,
                              int64_t row, int64_t places, int64_t first_column) {
  const int64_t columns = job.output.columns;
  QUERN_UNROLL
  for (int part = 0; part < Floats::count; ++part) {
    const int64_t column = first_column + part * lanes;
    if (column >= columns) return;
    const auto m = [&](int term) { return sums[term][index][part]; };
    F32 y[2] = {m(0) + (m(1) + m(2)), (m(1) - m(2)) - m(3)};
    const Epilogue& epilogue = job.epilogue;
    if (epilogue.bias != nullptr) {
      for (F32& value : y) value += load_some(epilogue.bias + column, columns - column);
    }
    activate(epilogue.activation, y);
    const int64_t offset = row * columns + column;
    if (epilogue.residual != nullptr) {
      y[0] += load_some(epilogue.residual + offset, columns - column);
      if (places > 1) y[1] += load_some(epilogue.residual + offset + columns, columns - column);
      activate(epilogue.last_activation, y);
    }
    store_some(job.output.values + offset, columns - column, y[0]);
    if (places > 1) store_some(job.output.values + offset + columns, columns - column, y[1]);
  }
}

}  // namespace

bool suits_winograd(const ir::Window& window, const ir::Type& image) {
  const auto plain = [](const ir::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // With more channels, a strip's transformed weights outgrow the second-level cache.
  return window.size() == 2 && plain(window[0]) && plain(window[1]) && image.columns() >= 16 &&
         image.columns() <= 256 && image.shape.end()[-2].constant >= 12;
}

int64_t winograd_bands(const ir::WindowGrid& grid) {
  return grid.batch * divide_up(grid.places_down, Shape(grid.places_across, grid.channels).lines);
}

int64_t winograd_workspace_bytes(const Matrix& weight, int64_t places_across) {
  const Shape shape(places_across, weight.columns / 9);
  return 4 * terms * (shape.weights_of_term() + shape.inputs_of_term()) +
         (weight.packed ? 0 : weight.strip_bytes());
}

void run_winograd(const Product& job, Range units, uint8_t* workspace) {
  const ir::WindowGrid& grid = *job.windows;
  const Shape shape(grid.places_across, grid.channels);
  auto* weights = reinterpret_cast<float*>(workspace);
  float* inputs = weights + terms * shape.weights_of_term();
  auto* packed = reinterpret_cast<uint8_t*>(inputs + terms * shape.inputs_of_term());
  const auto transform =
      for_format(*job.weight.format, []<const Format & F>() -> decltype(&transform_weights<format::f32>) {
        if constexpr (!F.quantised()) return &transform_weights<F>;
        return nullptr;
      });
  const FloatProduct product = float_product(format::f32);
  const int64_t strips = job.weight.strips();
  const int64_t bands = divide_up(grid.places_down, shape.lines);
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const int64_t item = unit / strips / bands;
    const int64_t first_line = unit / strips % bands * shape.lines;
    const Range lines = {first_line, std::min(first_line + shape.lines, grid.places_down)};
    const int64_t column = unit % strips * strip_rows;
    if (unit == units.begin || column == 0) {
      transform_inputs(grid, shape, job.input.values + item * grid.height * grid.width * grid.channels, lines,
                       inputs);
    }
    const uint8_t* strip = job.weight.data + column * job.weight.row_bytes();
    if (!job.weight.packed)
      pack(*job.weight.format, job.weight.columns, strip, std::min(strip_rows, job.weight.rows - column),
           packed);
    transform(shape, job.weight.packed ? strip : packed, weights);

    const int64_t pairs = (lines.end - lines.begin) * shape.pairs;
    const int64_t steps = divide_up(pairs, float_tile) * terms * panels_per_strip * 3 *
                          divide_up(grid.channels, float_fetch_columns);
    SlowFetch fetch(strip + job.weight.strip_bytes(),
                    column + strip_rows < job.weight.rows ? job.weight.strip_bytes() : 0, steps);
    for (int64_t first = 0; first < pairs; first += float_tile) {
      const int64_t count = std::min<int64_t>(float_tile, pairs - first);
      Floats sums[terms][float_tile];
      for (int term = 0; term < terms; ++term) {
        const float* starts[3 * float_tile];
        for (int i = 0; i < 3 * float_tile; ++i) {
          starts[i] = inputs + term * shape.inputs_of_term() +
                      (first + i / float_tile * shape.pairs + std::min<int64_t>(i % float_tile, count - 1)) *
                          shape.input_stride();
        }
        product(reinterpret_cast<const uint8_t*>(weights + term * shape.weights_of_term()), 1,
                {starts, 3, grid.channels, count},
                {reinterpret_cast<float*>(sums[term]), strip_rows, 0, job.weight.rows - column}, fetch,
                false);
      }
      for (int64_t index = 0; index < count; ++index) {
        const int64_t line = item * grid.places_down + lines.begin + (first + index) / shape.pairs;
        const int64_t across = (first + index) % shape.pairs * 2;
        finish_pair(job, sums, index, line * grid.places_across + across, grid.places_across - across,
                    column);
      }
    }
  }
}

}  // namespace quern::cpu
