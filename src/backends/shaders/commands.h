// A run as commands that any graphics API can record: dispatches with their bindings, and the barriers and
// the ends of submissions between them.
#pragma once

#include <variant>

#include "backends/shaders/lowering.h"

namespace quern::shaders {

// Bytes of one of a layout's blocks. The block after its last is the spare.
struct Window {
  int block = 0;
  int64_t offset = 0;
  int64_t bytes = 0;

  auto operator<=>(const Window&) const = default;
};

struct Dispatch {
  Kernel kernel;
  std::array<Window, binding_count> bindings;  // empty if the kernel does not use it
  std::array<uint32_t, most_pushed_words> pushed;
  std::array<uint32_t, 2> groups;
};

// Operands that must share a binding, but lie too far apart, are first copied into the spare block.
struct Copy {
  Window from, to;
};

struct Barrier {
  bool with_copies = false;  // it orders those too, and the host
};
// Enough work has been listed for one submission.
struct Submit {};
struct StepEnd {
  int32_t step;
  kit::KernelId row;
};

struct Commands {
  std::vector<std::variant<Dispatch, Copy, Barrier, Submit, StepEnd>> list;
  int64_t spare_bytes = 0;
};

struct RunShape {
  ir::Sizes sizes;
  ir::Sizes bounds;
  std::vector<bool> wanted;  // for each output
};

// Leaves out the steps that neither change a cache nor lead to a wanted output.
Commands list_commands(const ir::Graph& graph, const Lowered& lowered, const Layout& layout,
                       const RunShape& run, const Abilities& device);

}  // namespace quern::shaders
