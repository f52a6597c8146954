// One axis of a sliding window, as ir::WindowAxis has it.
#pragma once

struct WindowAxis {
  uint extent, places;
  uint size, stride, pad_before, dilation;

  // In the padding, it is not below `extent`.
  uint source(uint place, uint tap) { return place * stride + tap * dilation - pad_before; }
}
