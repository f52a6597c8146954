// Ops that slide a window.
#include "backends/cuda/emit.h"

namespace quern::cuda {
namespace {

Grid grid_of(const ir::Window& window, const ir::Type& image, const ir::Type& places, const Frame& frame) {
  const ir::WindowGrid grid(window, image, places, frame.sizes);
  const auto axis = [](const ir::WindowAxis& given, int64_t extent, int64_t count) {
    return Grid::Axis{extent,
                      count,
                      static_cast<int>(given.size),
                      static_cast<int>(given.stride),
                      static_cast<int>(given.pad_before),
                      static_cast<int>(given.dilation)};
  };
  return {axis(grid.down, grid.height, grid.places_down), axis(grid.across, grid.width, grid.places_across),
          grid.batch, grid.channels};
}

}  // namespace

void emit(const Site& site, const ir::DepthwiseConv& op) {
  site.add([x = site.read(0), filter = site.read(1), epilogue = EpilogueOperand(site.steps, site.group),
            y = site.write(), &op, &image = site.type(0), &places = site.made()](const Frame& f) {
    depthwise_conv(f.queue, grid_of(op.window, image, places, f), f.at(x), f.at(filter), epilogue.at(f),
                   f.at(y));
  });
}

void emit(const Site& site, const ir::Windows& op) {
  site.add([x = site.read(0), y = site.write(), &op, &image = site.type(0),
            &places = site.made()](const Frame& f) {
    windows(f.queue, grid_of(op.window, image, places, f), f.at(x), op.fill, f.at(y));
  });
}

void emit(const Site& site, const ir::OverlapAdd& op) {
  site.add([x = site.read(0), y = site.write(), &op, &places = site.type(0),
            &image = site.made()](const Frame& f) {
    overlap_add(f.queue, grid_of(op.window, image, places, f), f.at(x), f.at(y));
  });
}

}  // namespace quern::cuda
