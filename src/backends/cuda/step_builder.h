// Collects a graph's steps, and what they need stored.
#pragma once

#include <map>

#include "backends/cuda/lowering.h"
#include "backends/kit/step_ledger.h"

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
  int grid = kit::no_buffer;

  Matrix at(const Frame& frame) const {
    Matrix found = shape;
    found.data = frame.at<uint8_t>(buffer);
    found.grid = frame.at<uint32_t>(grid);
    return found;
  }
};

class StepBuilder : public kit::StepLedger {
 public:
  StepBuilder(const ir::Graph& graph, const kit::Switches& switches, const Gpu& gpu);

  const Gpu& gpu;

  // The first of these that is switched on, if any.
  std::optional<kit::KernelId> use_first(std::initializer_list<std::string_view> rows);

  // For no_value, an empty one.
  MatrixOperand read_matrix(ir::Id id);
  // These give buffers.
  int read_numbers(std::span<const float> numbers);
  int write_in_place(ir::Id id, ir::Id old_version);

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
  int store(const Stored& stored);

  std::vector<HalvesOperand> halves_;
  std::vector<int> float_readers_;
  std::vector<ir::Id> last_readers_;
  std::vector<bool> needs_halves_;
  std::map<GridKind, int> grids_;  // their buffers
  Lowered lowered_;
};

}  // namespace quern::cuda
