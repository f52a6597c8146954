#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/page_buffer.h"
#include "base/reporter.h"
#include "formats/tensor_source.h"
#include "runtime/device.h"

namespace quern {

// A graph compiled for one device, with its weights. Immutable once they are loaded.
class Program {
 public:
  // Composites that the device declines are expanded. No memory is taken for weights yet.
  Program(std::shared_ptr<Device> device, ir::Graph graph, const Reporter& reporter);

  // Takes each weight from the tensor of its name, a piece at a time, so that it is never held twice.
  void load_weights(const TensorSource& source, int threads, const Reporter& reporter);

  const Device& device() const { return *device_; }
  const ir::Graph& graph() const { return graph_; }
  const quern_plugin_program* handle() const { return handle_.get(); }
  quern_plugin_weight_info weight_info(size_t weight) const;
  quern_plugin_memory memory(ir::Sizes bounds, int threads) const;

 private:
  std::shared_ptr<Device> device_;
  ir::Graph graph_;
  // Weights that the device reads in place: those that lie in a file, and those that the source computes.
  std::vector<Bytes> mapped_;
  PageBuffer computed_;
  std::unique_ptr<quern_plugin_program, void (*)(quern_plugin_program*)> handle_;
};

// A program's state, scratch memory and threads. For one thread at a time.
class Instance {
 public:
  Instance(std::shared_ptr<const Program> program, ir::Sizes bounds, int threads);

  // Blocks until the outputs are written. Each array is dense, in its value's shape at these sizes.
  void run(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs);

 private:
  std::shared_ptr<const Program> program_;
  std::unique_ptr<quern_plugin_instance, void (*)(quern_plugin_instance*)> handle_;
};

}  // namespace quern
