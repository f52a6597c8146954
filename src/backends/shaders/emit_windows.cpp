// Ops that slide a window.
#include <algorithm>

#include "backends/shaders/emit.h"

namespace quern::shaders {
namespace {

void push_axes(Launch& launch, const ir::WindowGrid& grid) {
  const auto push = [&](const ir::WindowAxis& axis, int64_t extent, int64_t places) {
    launch.with(extent, places, axis.size, axis.stride, axis.pad_before, axis.dilation);
  };
  push(grid.down, grid.height, grid.places_down);
  push(grid.across, grid.width, grid.places_across);
}

// The pixels that these places read or, in reverse, the places that land on these pixels. It may give more:
// whole lines, unless there is only one.
Range reached(const ir::WindowGrid& grid, Range own, bool reverse) {
  const bool is_one_line = grid.height == 1 && grid.places_down == 1;
  const ir::WindowAxis& axis = is_one_line ? grid.across : grid.down;
  std::array extents = {is_one_line ? grid.places_across : grid.places_down,
                        is_one_line ? grid.width : grid.height};
  std::array widths = {is_one_line ? 1 : grid.places_across, is_one_line ? 1 : grid.width};
  if (reverse) std::swap(extents[0], extents[1]), std::swap(widths[0], widths[1]);
  if (extents[1] == 0) return {};
  const auto other = [&](int64_t index, int64_t tap) {
    const int64_t at = index / widths[0] % extents[0];
    const int64_t there = reverse
                              ? (at + axis.pad_before - (axis.size - 1 - tap) * axis.dilation) / axis.stride
                              : axis.source(at, tap);
    return index / widths[0] / extents[0] * extents[1] + std::clamp<int64_t>(there, 0, extents[1] - 1);
  };
  const int64_t first = other(own.first, 0);
  return Range{first, other(own.last(), axis.size - 1) + 1 - first} * widths[1];
}

void emit_windows(const Site& site, const ir::Window& window, float fill, bool reverse) {
  site.add([=, x = site.read(0), y = site.write(), &window, &from = site.type(0),
            &to = site.made()](Frame& frame) {
    const ir::WindowGrid grid(window, reverse ? to : from, reverse ? from : to, frame.sizes);
    const int64_t runs = divide_up(grid.channels, 4);
    const double work = 8 * word_work * static_cast<double>(reverse ? grid.taps() : 1);
    frame.for_items(
        {"windows", {reverse ? 1U : 0U}}, to.elements(frame.sizes) / grid.channels * runs, work,
        [&](Range items, Launch& launch) {
          const Range cells = items / runs;
          push_axes(launch, grid);
          launch.with(
              grid.channels, fill,
              Operand{2, x, reached(grid, reverse ? cells : cells / grid.taps(), reverse) * from.columns()},
              result(y, cells * grid.channels));
        });
  });
}

}  // namespace

void emit(const Site& site, const ir::Windows& op) { emit_windows(site, op.window, op.fill, false); }
void emit(const Site& site, const ir::OverlapAdd& op) { emit_windows(site, op.window, 0, true); }

void emit(const Site& site, const ir::DepthwiseConv& op) {
  site.add([x = site.read(0), filter = site.read(1), epilogue = Epilogue(site.steps, site.group),
            y = site.write(), &op, &image = site.type(0), &type = site.made()](Frame& frame) {
    const ir::WindowGrid grid(op.window, image, type, frame.sizes);
    const int64_t fours = divide_up(grid.channels, 4);
    // Runs save loads, but only if enough threads are left.
    const int64_t run = grid.places() * fours >= 4 * 512 * frame.device.parallel_groups ? 4 : 1;
    const int64_t runs = divide_up(grid.places_across, run);
    Kernel kernel = {"depthwise",
                     {static_cast<uint32_t>(run), grid.channels % 4 == 0 ? 1U : 0U,
                      static_cast<uint32_t>(grid.across.size <= 7 ? grid.across.size : 1)}};
    if (frame.device.is_roomy) kernel.ending = epilogue.ending(grid.channels);
    const auto place_of = [&](int64_t index) {
      return index / runs * grid.places_across + index % runs * run;
    };
    const int64_t count = grid.batch * grid.places_down * runs * fours;
    frame.for_items(kernel, count, word_work * static_cast<double>(run * (8 + grid.taps())),
                    [&](Range items, Launch& launch) {
                      const Range own = items / fours;
                      const Range places = {place_of(own.first), place_of(own.end()) - place_of(own.first)};
                      push_axes(launch, grid);
                      launch.with(Operand{0, filter, {0, grid.taps() * grid.channels}},
                                  Operand{2, x, reached(grid, places, false) * grid.channels});
                      epilogue.push(launch, places, grid.channels, result(y, places * grid.channels));
                    });
  });
}

}  // namespace quern::shaders
