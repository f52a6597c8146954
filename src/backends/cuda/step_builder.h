// Keeps track of where values live while a graph's steps are written.
#pragma once

#include "backends/cuda/lowering.h"
#include "backends/kit/fusion.h"

namespace quern::cuda {

// A value's F16 form, which products of many rows read.
struct HalvesOperand {
  int buffer = kit::no_buffer;
  const ir::Type* type = nullptr;
  int64_t most_held_rows = 0;  // so few are read as floats instead, and this form is not made

  bool is_used(ir::Sizes sizes) const {
    return buffer != kit::no_buffer && type->rows(sizes) > most_held_rows;
  }
  Halves at(ir::Sizes sizes) const { return {nullptr, type->rows(sizes), type->columns()}; }
  Halves at(const Frame& frame) const {
    Halves halves = at(frame.sizes);
    if (is_used(frame.sizes)) halves.data = frame.at<void>(buffer);
    return halves;
  }
};

struct MatrixOperand {
  Matrix shape;
  int buffer = kit::no_buffer;

  Matrix at(const Frame& frame) const {
    Matrix found = shape;
    found.data = frame.at<uint8_t>(buffer);
    return found;
  }
};

// Reads, writes and rows of the kernel table that are declared here belong to the next step added.
class StepBuilder {
 public:
  StepBuilder(const ir::Graph& graph, const kit::Switches& switches, const Gpu& gpu);

  const ir::Graph& graph;
  const kit::Switches& switches;
  const Gpu& gpu;
  const std::vector<kit::Group> groups;

  kit::KernelId use(std::string_view row) { return use(switches.required(row)); }
  kit::KernelId use(kit::KernelId row);
  std::optional<kit::KernelId> use_if_on(std::string_view row);
  // The first of these that is switched on, if any.
  std::optional<kit::KernelId> use_first(std::initializer_list<std::string_view> rows);

  // These give buffers. The first two take no_value, and then give none.
  int read(ir::Id id);
  MatrixOperand read_matrix(ir::Id id);
  int read_numbers(std::span<const float> numbers);
  int write(ir::Id id);
  int write_in_place(ir::Id id, ir::Id old_version);
  int new_scratch(std::function<int64_t(ir::Sizes)> bytes);
  void read_scratch(int buffer) { step_.access.reads.push_back(buffer); }
  void alias(ir::Id id, ir::Id same_bytes) { buffers_[id] = buffers_[same_bytes]; }

  bool is_written(ir::Id id) const { return buffers_[id] != kit::no_buffer; }
  // Its work has gone into an earlier step, and it has no memory.
  void absorb(ir::Id id) { absorbed_[id] = true; }
  bool is_absorbed(ir::Id id) const { return absorbed_[id]; }
  bool is_done(ir::Id id) const { return is_written(id) || absorbed_[id]; }
  bool needs_floats(ir::Id id) const { return float_readers_[id] > 0; }
  bool needs_halves(ir::Id id) const { return needs_halves_[id] && halves_[id].buffer == kit::no_buffer; }
  // The node that reads it, if only one does, and only once.
  ir::Id sole_reader(ir::Id id) const {
    return float_readers_[id] == 1 && !needs_halves_[id] ? last_readers_[id] : ir::no_value;
  }
  HalvesOperand write_halves(ir::Id id);
  HalvesOperand read_halves(ir::Id id);

  // A step that makes `node`, unless `extent` is empty.
  Step& add(ir::Id node, const ir::Type& extent, std::function<void(const Frame&)> launch);
  Lowered finish();

 private:
  void note_uses();
  void place_sources();
  int new_buffer(kit::Buffer buffer);
  int store(const Stored& stored);

  std::vector<int> buffers_;
  std::vector<HalvesOperand> halves_;
  std::vector<int> float_readers_;
  std::vector<ir::Id> last_readers_;
  std::vector<bool> needs_halves_;
  std::vector<bool> absorbed_;
  Step step_;
  Lowered lowered_;
};

}  // namespace quern::cuda
