// A 3 x 3 convolution by Winograd's F(4, 3) along each line: a quad of neighbouring outputs takes six
// products of a line's taps, not twelve. Weights and inputs are transformed as they are used, so nothing is
// stored widened or rounded.
#include <array>

#include "backends/cpu/kernels/float_product.h"
#include "backends/cpu/kernels/math.h"

namespace quern::cpu {
namespace {

constexpr int quad_places = 4;
constexpr int terms = quad_places + 2;
// The terms are polynomials' values at 0, a, -a, b, -b and infinity. These round less than the usual 1 and 2.
constexpr float point_a = 0.625F;
constexpr float point_b = 1.5F;
constexpr float a_squared = point_a * point_a;
constexpr float b_squared = point_b * point_b;
constexpr int64_t band_quads = 200;  // enough to pay for transforming a strip of weights

struct Shape {
  Shape(int64_t places_across, int64_t image_channels)
      : channels(image_channels),
        quads(divide_up(places_across, quad_places)),
        lines(std::max<int64_t>(band_quads / quads, 1)) {}

  // Padded, so that a tile's rows spread over the cache.
  int64_t input_stride() const { return round_up(channels, 16) + 16; }
  int64_t inputs_of_term() const { return (lines + 2) * quads * input_stride(); }
  int64_t weights_of_term() const { return 3 * channels * strip_rows; }
  int64_t sums_of_term() const { return lines * quads * strip_rows; }

  int64_t channels, quads, lines;
};

QUERN_INLINE std::array<F32, terms> input_terms(const F32 (&d)[terms]) {
  const auto end = [&](int i) {
    return d[i] * (a_squared * b_squared) - d[i + 2] * (a_squared + b_squared) + d[i + 4];
  };
  const F32 even_a = d[4] - d[2] * b_squared;
  const F32 odd_a = (d[3] - d[1] * b_squared) * point_a;
  const F32 even_b = d[4] - d[2] * a_squared;
  const F32 odd_b = (d[3] - d[1] * a_squared) * point_b;
  return {end(0), even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, end(1)};
}

QUERN_INLINE std::array<F32, terms> weight_terms(F32 left, F32 middle, F32 right) {
  constexpr float scale_a = 0.5F / (a_squared * (a_squared - b_squared));
  constexpr float scale_b = 0.5F / (b_squared * (b_squared - a_squared));
  const F32 even_a = fma(right, splat(a_squared), left) * scale_a;
  const F32 odd_a = middle * (point_a * scale_a);
  const F32 even_b = fma(right, splat(b_squared), left) * scale_b;
  const F32 odd_b = middle * (point_b * scale_b);
  return {left * (1 / (a_squared * b_squared)),
          even_a + odd_a,
          even_a - odd_a,
          even_b + odd_b,
          even_b - odd_b,
          right};
}

// [term, line, quad, channel], for a band's lines and the two after them.
void transform_inputs(const ir::WindowGrid& grid, Shape shape, const float* image, Range lines,
                      float* target) {
  for (int64_t line = lines.begin; line < lines.end + 2; ++line) {
    const int64_t y = grid.down.source(line, 0);
    for (int64_t quad = 0; quad < shape.quads; ++quad, target += shape.input_stride()) {
      const float* sources[terms];
      for (int i = 0; i < terms; ++i) {
        const int64_t x = grid.across.source(quad_places * quad, i);
        sources[i] = y >= 0 && y < grid.height && x >= 0 && x < grid.width
                         ? image + (y * grid.width + x) * grid.channels
                         : nullptr;
      }
      for (int64_t first = 0; first < grid.channels; first += lanes) {
        F32 d[terms];
        QUERN_UNROLL
        for (int i = 0; i < terms; ++i)
          d[i] = sources[i] != nullptr ? load_some(sources[i] + first, grid.channels - first) : F32{};
        const std::array<F32, terms> mixed = input_terms(d);
        QUERN_UNROLL
        for (int term = 0; term < terms; ++term)
          store(target + term * shape.inputs_of_term() + first, mixed[term]);
      }
    }
  }
}

// For each term, a packed F32 strip whose columns are [line of the window, channel].
template <const Format& F>
void transform_weights(Shape shape, const uint8_t* strip, float* target) {
  for (int line = 0; line < 3 * panels_per_strip; ++line) {
    const uint8_t* taps = strip + line * 3 * shape.channels * panel_rows * F.block_bytes;
    for (int64_t channel = 0; channel < shape.channels; ++channel, target += panel_rows) {
      QUERN_UNROLL
      for (int side = 0; side < panel_vectors; ++side) {
        const auto tap = [&](int across) {
          return packed_floats<F>(taps, channel + across * shape.channels, side);
        };
        const std::array<F32, terms> mixed = weight_terms(tap(0), tap(1), tap(2));
        QUERN_UNROLL
        for (int term = 0; term < terms; ++term)
          store(target + term * shape.weights_of_term() + side * lanes, mixed[term]);
      }
    }
  }
}

QUERN_INLINE void activate(std::optional<ir::Unary::Function> function, F32 (&y)[quad_places]) {
  if (!function || is_cheap(function)) return apply_cheap(function, y);
  F32 copy[quad_places] = {y[0], y[1], y[2], y[3]};  // so that the usual case stays in registers
  unary(*function, reinterpret_cast<float*>(copy), reinterpret_cast<float*>(copy), quad_places * lanes);
  QUERN_UNROLL
  for (int place = 0; place < quad_places; ++place) y[place] = copy[place];
}

// `sums` are of the quad's first term, and `row` is the output's, of its first place.
QUERN_INLINE void finish_quad(const Product& job, const Shape& shape, const float* sums, int64_t row,
                              int64_t places, int64_t first_column) {
  const int64_t columns = job.output.columns;
  const Epilogue& epilogue = job.epilogue;
  for (int64_t column = first_column; column < std::min(first_column + strip_rows, columns);
       column += lanes, sums += lanes) {
    const auto m = [&](int term) { return load(sums + term * shape.sums_of_term()); };
    const F32 even_a = m(1) + m(2);
    const F32 odd_a = (m(1) - m(2)) * point_a;
    const F32 even_b = m(3) + m(4);
    const F32 odd_b = (m(3) - m(4)) * point_b;
    F32 y[quad_places] = {m(0) + even_a + even_b, odd_a + odd_b, even_a * a_squared + even_b * b_squared,
                          odd_a * a_squared + odd_b * b_squared + m(5)};
    if (epilogue.bias != nullptr) {
      QUERN_UNROLL
      for (F32& value : y) value += load_some(epilogue.bias + column, columns - column);
    }
    activate(epilogue.activation, y);
    const int64_t offset = row * columns + column;
    if (epilogue.residual != nullptr) {
      QUERN_UNROLL
      for (int place = 0; place < quad_places; ++place) {
        if (place < places)
          y[place] += load_some(epilogue.residual + offset + place * columns, columns - column);
      }
      activate(epilogue.last_activation, y);
    }
    QUERN_UNROLL
    for (int place = 0; place < quad_places; ++place) {
      if (place < places)
        store_some(job.output.values + offset + place * columns, columns - column, y[place]);
    }
  }
}

}  // namespace

bool suits_winograd(const ir::Window& window, const ir::Type& image) {
  const auto plain = [](const ir::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // With more channels or fewer places, transforming the weights takes most of what is saved.
  return window.size() == 2 && plain(window[0]) && plain(window[1]) && image.columns() >= 16 &&
         image.columns() <= 256 && image.shape.end()[-2].constant >= 12;
}

int64_t winograd_bands(const ir::WindowGrid& grid) {
  return grid.batch * divide_up(grid.places_down, Shape(grid.places_across, grid.channels).lines);
}

int64_t winograd_workspace_bytes(const Matrix& weight, int64_t places_across) {
  const Shape shape(places_across, weight.columns / 9);
  return 4 * terms * (shape.weights_of_term() + shape.inputs_of_term() + shape.sums_of_term()) +
         (weight.packed ? 0 : weight.strip_bytes());
}

void run_winograd(const Product& job, Range units, uint8_t* workspace) {
  const ir::WindowGrid& grid = *job.windows;
  const Shape shape(grid.places_across, grid.channels);
  auto* weights = reinterpret_cast<float*>(workspace);
  float* inputs = weights + terms * shape.weights_of_term();
  float* sums = inputs + terms * shape.inputs_of_term();
  auto* packed = reinterpret_cast<uint8_t*>(sums + terms * shape.sums_of_term());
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

    const int64_t quads = (lines.end - lines.begin) * shape.quads;
    const int64_t steps = divide_up(quads, float_tile) * terms * panels_per_strip * 3 *
                          divide_up(grid.channels, float_fetch_columns);
    SlowFetch fetch(strip + job.weight.strip_bytes(),
                    column + strip_rows < job.weight.rows ? job.weight.strip_bytes() : 0, steps);
    // One term's weights and inputs fit in the second-level cache, where all six may not.
    for (int term = 0; term < terms; ++term) {
      for (int64_t first = 0; first < quads; first += float_tile) {
        const int64_t count = std::min<int64_t>(float_tile, quads - first);
        const float* starts[3 * float_tile];
        for (int i = 0; i < 3 * float_tile; ++i) {
          starts[i] = inputs + term * shape.inputs_of_term() +
                      (first + i / float_tile * shape.quads + std::min<int64_t>(i % float_tile, count - 1)) *
                          shape.input_stride();
        }
        product(reinterpret_cast<const uint8_t*>(weights + term * shape.weights_of_term()), 1,
                {starts, 3, grid.channels, count},
                {sums + term * shape.sums_of_term() + first * strip_rows, strip_rows, 0,
                 job.weight.rows - column},
                fetch, false);
      }
    }
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for (int64_t quad = 0; quad < shape.quads; ++quad) {
        const int64_t across = quad * quad_places;
        finish_quad(job, shape, sums + ((line - lines.begin) * shape.quads + quad) * strip_rows,
                    (item * grid.places_down + line) * grid.places_across + across,
                    grid.places_across - across, column);
      }
    }
  }
}

}  // namespace quern::cpu
