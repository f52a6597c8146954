// Keeps track of where values live while a graph's steps are written.
#pragma once

#include <vector>

#include "backends/cpu/lowering.h"
#include "backends/kit/fusion.h"

namespace quern::cpu {

// Where a value lives. Steps hold these by value, and find the addresses in each run's frame.
struct Operand {
  int buffer = no_buffer;
  int blocks = no_buffer;  // its quantised form
  ir::Dim outer;
  int64_t rows_per_outer = 1;
  int64_t columns = 1;

  int64_t rows(const Frame& frame) const { return outer.at(frame.sizes) * rows_per_outer; }
  const int32_t* indices(const Frame& frame) const { return frame.at<const int32_t>(buffer); }
  float* row(const Frame& frame, int64_t index = 0) const {
    return frame.at<float>(buffer) + index * columns;
  }
  Activations activations(const Frame& frame) const {
    return {frame.at<float>(buffer), frame.at<ActivationBlock>(blocks), rows(frame), columns};
  }
};

struct MatrixOperand {
  Matrix shape;
  int buffer = no_buffer;

  Matrix matrix(const Frame& frame) const {
    Matrix found = shape;
    found.data = frame.at<const uint8_t>(buffer);
    return found;
  }
};

// Reads and writes that are declared here belong to the next step added.
class StepBuilder {
 public:
  StepBuilder(const ir::Graph& graph, const kit::Switches& switches, std::span<const kit::Group> groups,
              bool repack);

  const ir::Graph& graph() const { return graph_; }

  const kit::Switches& switches() const { return switches_; }

  // The steps that follow make this value.
  void begin(ir::Id id) { info_.node = id; }
  // Rows of the kernel table. The first that a step uses is the one that it runs, unless its Work says
  // otherwise.
  kit::KernelId use(std::string_view row) { return use(switches_.required(row)); }
  kit::KernelId use(kit::KernelId row);

  // These two take no_value, and then give an operand with no buffer.
  Operand read(ir::Id id);
  MatrixOperand read_matrix(ir::Id id);
  // The forms that a product's weights need.
  Operand read_input(const kit::Group& product);

  // A kernel that `can_quantise` gets just the forms that the value's readers need; any other writes floats.
  Operand write(ir::Id id, bool can_quantise = false);
  Operand change(ir::Id id);  // a cache or a state
  void alias(ir::Id id, ir::Id same_bytes) { places_[id].buffer = places_[same_bytes].buffer; }
  int new_scratch(std::function<int64_t(ir::Sizes)> bytes);
  kit::Access& access() { return access_; }

  void add(Step step);
  // A step whose units are a value's rows.
  template <class Kernel>
  void add_for_rows(const Operand& value, int64_t cost_of_row, const Kernel& kernel,
                    int64_t workspace_bytes = 0) {
    add({.work =
             [=](const Frame& frame) {
               return Work{
                   .units = value.rows(frame), .cost = value.rows(frame) * cost_of_row, .in_shares = true};
             },
         .run =
             [=](const Frame& frame, Range rows, uint8_t* workspace) {
               for (int64_t row = rows.begin; row < rows.end; ++row) kernel(frame, row, workspace);
             },
         .workspace_bytes = workspace_bytes});
  }

  // A step whose units are pieces of a dense value, for work that does not care about rows.
  template <class Kernel>
  void add_for_pieces(const Operand& value, const Kernel& kernel) {
    constexpr int64_t piece = 1024;
    const auto count = [=](const Frame& frame) { return value.rows(frame) * value.columns; };
    add({.work =
             [=](const Frame& frame) {
               return Work{
                   .units = divide_up(count(frame), piece), .cost = 4 * count(frame), .in_shares = true};
             },
         .run =
             [=](const Frame& frame, Range units, uint8_t*) {
               kernel(frame, units.begin * piece,
                      std::min(units.end * piece, count(frame)) - units.begin * piece);
             }});
  }

  // Call after a value's steps: quantises it once for all products that read it, unless its kernel did.
  void complete(ir::Id id);
  Lowered finish();

 private:
  void note_uses(std::span<const kit::Group> groups, std::vector<bool>& multiplied);
  void place_weight(ir::Id id, Layout layout);
  void place_sources();
  int new_buffer(Buffer buffer);
  int new_blocks(const Operand& value);
  void add_copy(std::string_view row_name, const Operand& from, const Operand& to);
  bool is_quantised(ir::Id weight) const;

  const ir::Graph& graph_;
  const kit::Switches& switches_;
  std::vector<Operand> places_;
  std::vector<bool> needs_floats_;
  std::vector<bool> needs_blocks_;
  kit::Access access_;
  kit::StepInfo info_;
  Lowered lowered_;
};

}  // namespace quern::cpu
