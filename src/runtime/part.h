// The piece of a program that one device has compiled.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "base/page_buffer.h"
#include "base/reporter.h"
#include "formats/tensor_source.h"
#include "ir/plugin_graph.h"
#include "runtime/placement.h"

namespace quern {

class Part {
 public:
  struct Step {
    ir::Id node;     // of the whole graph
    bool completes;  // false for a step inside that node's decomposition
    std::vector<int32_t> kernels;
  };

  Part(Device device, Placement::Part placed, const Reporter& reporter);

  const Device& device() const { return device_; }
  const ir::Graph& graph() const { return placed_.piece.graph; }
  const quern_plugin_program* handle() const { return handle_.get(); }
  std::span<const Step> steps() const { return steps_; }
  // As values of the whole graph.
  ir::Id input(size_t index) const { return placed_.piece.origins[graph().inputs()[index]]; }
  std::span<const ir::Id> outputs() const { return placed_.outputs; }

  const ir::Weight& weight(size_t index) const { return *graph()[graph().weights()[index]].as<ir::Weight>(); }
  quern_plugin_weight_info weight_info(size_t index) const;
  quern_plugin_memory memory(ir::Sizes bounds, int threads, bool borrows = false) const;
  // Of weights that the device reads in place but that do not lie in a file as they are.
  int64_t copied_bytes(const TensorSource& source) const;

  // Calls on_piece(bytes) on the calling thread, now and then, with the bytes loaded so far.
  void load_weights(const TensorSource& source, int threads, const std::function<void(int64_t)>& on_piece);

 private:
  void list_steps();

  Device device_;
  Placement::Part placed_;
  PluginGraph view_;
  std::vector<Step> steps_;
  // Weights that the device reads in place: those that lie in a file, and those that do not.
  std::vector<Bytes> mapped_;
  PageBuffer copied_;
  std::unique_ptr<quern_plugin_program, void (*)(quern_plugin_program*)> handle_;
};

// Parts run in turn, so those on one device share its scratch memory and threads. For each part, this gives
// the one that holds them: the one that needs most.
std::vector<size_t> lenders_of(const std::deque<Part>& parts, ir::Sizes bounds, int threads);
// Each part's, when they share so.
std::vector<quern_plugin_memory> memory_of(const std::deque<Part>& parts, ir::Sizes bounds, int threads);

}  // namespace quern
