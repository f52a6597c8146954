#include "backends/shaders/product_shapes.h"

#include <algorithm>
#include <bit>

namespace quern::shaders {
namespace {

// Each of these gives the tilings that the device can take, widest first.
std::vector<Tiling> matrix_tilings(const Matrix& matrix, const Abilities& device) {
  const MatrixSize size = device.matrix;
  std::vector<Tiling> tilings;
  // Each subgroup has this many matrices.
  for (const auto& [down, across] : {std::pair<int64_t, int64_t>{4, 4}, {4, 2}, {2, 2}}) {
    // A thread holds up to eight quads of the input.
    const int64_t depth =
        device.is_roomy && matrix.units() % 2 == 0 && down * size.m <= 2 * device.lanes ? 2 : 1;
    const int64_t endings =
        std::clamp<int64_t>(size.m * across * size.n / 4 / device.lanes, 1, device.is_roomy ? 4 : 1);
    Tiling tiling = {
        kernel_for(sized("multiply_matrices", size), *matrix.format, {down, across, depth, endings}),
        2 * down * size.m, 2 * across * size.n};
    tiling.kernel.lanes = device.lanes;
    tiling.kernel.threads = 4 * device.lanes;
    if ((tiling.tokens + tiling.rows) * (4 * depth + 1) * 16 <= device.shared_bytes)
      tilings.push_back(tiling);
  }
  return tilings;
}

std::vector<Tiling> tensor_tilings(const Matrix& matrix, int64_t tokens) {
  constexpr MatrixSize size = {64, 128, 64};
  constexpr int64_t unrolled = 4;
  const bool whole =
      tokens % size.m == 0 && matrix.rows % size.n == 0 && matrix.columns % (size.k * unrolled) == 0;
  return {{kernel_for(sized("multiply_tensors", size), format::f16, {whole, whole ? unrolled : 1}), size.m,
           size.n}};
}

std::vector<Tiling> plain_tilings(Method method, const Matrix& matrix) {
  constexpr std::array shaders = {"multiply_tiles", "multiply_tiles_f16", "multiply_integers"};
  std::vector<Tiling> tilings;
  for (const int64_t reach : {8, 4}) {
    tilings.push_back({kernel_for(shaders.at(static_cast<size_t>(method)), *matrix.format,
                                  {reach, matrix.columns % 4 == 0}),
                       8 * reach, 16 * reach});
  }
  return tilings;
}

}  // namespace

Kernel kernel_for(std::string shader, const Format& format, std::initializer_list<int64_t> constants) {
  Kernel kernel = {std::move(shader), constants_of(format)};
  for (const int64_t constant : constants) kernel.constants.push_back(static_cast<uint32_t>(constant));
  if (format.is_plain()) return kernel;
  kernel.shader += "_fields";
  kernel.constants.resize(14);
  std::ranges::copy(field_constants_of(format), std::back_inserter(kernel.constants));
  return kernel;
}

RowsShape::RowsShape(const Matrix& matrix, bool dot, bool gated, const Abilities& device) {
  int64_t threads = 128;
  int64_t rows = 16;
  int64_t room = 64;  // in units of staged input
  if (dot && device.is_roomy) {
    if ((gated ? 2 : 1) * matrix.rows >= 32 * device.parallel_groups) rows = 32;
    threads =
        std::min<int64_t>(rows * (matrix.units() > 128 ? 32 : 16), std::bit_floor<uint32_t>(device.threads));
    room = std::clamp<int64_t>(std::bit_ceil<uint32_t>(matrix.units()), 64, std::min<int64_t>(threads, 512));
    while (72 * room + 8 * threads + 512 > device.shared_bytes) room /= 2;
  }
  const int64_t span = device.is_roomy && matrix.format->quantised() && matrix.format->is_plain() ? 2 : 1;
  kernel = kernel_for(dot ? "multiply_rows_dot" : "multiply_rows", *matrix.format,
                      {rows, span, matrix.columns % 4 == 0, room});
  kernel.threads = static_cast<uint32_t>(threads);
  results = gated ? rows / 2 : rows;
  // As many as run at once, where staging the input is dear enough to be worth sharing.
  most_groups = (dot ? 1024 : 4096) * device.parallel_groups / threads;
}

int64_t RowsShape::groups(int64_t tokens, int64_t rows) const {
  const int64_t blocks = divide_up(rows, results);
  return tokens * divide_up(blocks, divide_up(blocks, most_groups));
}

// Wide tiles load less for each product, if there are enough of them, and they are not half empty.
Tiling best_tiling(Method method, const Matrix& matrix, int64_t tokens, const Abilities& device,
                   int64_t matrices) {
  const std::vector<Tiling> tilings = method == Method::matrices  ? matrix_tilings(matrix, device)
                                      : method == Method::tensors ? tensor_tilings(matrix, tokens)
                                                                  : plain_tilings(method, matrix);
  for (const Tiling& tiling : tilings) {
    if (device.is_roomy && 2 * tokens > tiling.tokens && 2 * matrix.rows > tiling.rows &&
        matrices * tiling.groups(tokens, matrix.rows) >= device.parallel_groups)
      return tiling;
  }
  return tilings.back();
}

}  // namespace quern::shaders
