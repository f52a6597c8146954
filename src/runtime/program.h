#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/part.h"

namespace quern {

// A graph compiled for its devices, with its weights. Immutable once they are loaded.
class Program {
 public:
  // Warns of each op that leaves its preferred device. No memory is taken for weights yet.
  Program(Target target, ir::Graph graph, const Reporter& reporter, std::vector<Share> shares = {});

  // Takes each weight from the tensor of its name, a piece at a time, so that it is never held twice. The
  // program does not need the source afterwards.
  void load_weights(const TensorSource& source, int threads, const Reporter& reporter);

  const Target& target() const { return target_; }
  const ir::Graph& graph() const { return graph_; }
  const std::deque<Part>& parts() const { return parts_; }
  std::span<const Fallback> fallbacks() const { return fallbacks_; }
  std::span<const Share> shares() const { return shares_; }  // empty unless the layers were shared out
  // May a run leave this output out? It must be made on a device with its own memory, and stay there.
  bool may_skip(size_t output) const;

  // Where the values that pass between parts lie, in one block of the host's memory.
  struct Staging {
    std::vector<int64_t> offsets;  // of each value; -1 for those that do not pass, or that are outputs
    int64_t bytes = 0;
  };
  Staging staging(ir::Sizes bounds) const;

 private:
  Target target_;
  ir::Graph graph_;
  std::vector<Share> shares_;
  std::vector<Fallback> fallbacks_;
  std::deque<Part> parts_;
};

// Compiled and loaded.
std::shared_ptr<const Program> load_program(Target target, ir::Graph graph, const TensorSource& source,
                                            int threads, const Reporter& reporter);

}  // namespace quern
