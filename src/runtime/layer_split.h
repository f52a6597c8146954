// Shares a model's layers between GPUs and the CPU, by the bytes that each GPU's own plan would take.
#pragma once

#include <memory>
#include <vector>

#include "base/resources.h"
#include "runtime/program.h"

namespace quern {

// The first node of each layer. A weight's layer is its name up to its first number, as in "blk.7", and a new
// layer starts where that changes, unless a cache is still in use there. The first layer has all that comes
// before it, and the last has the output head.
std::vector<ir::Id> layer_starts(const ir::Graph& graph);

// A program, without its weights, of which one instance with these bounds fits on the target's GPUs. The
// first GPU takes the last layers, the next takes those before them, and the device after the GPUs takes the
// rest. With workers among them, the named devices share the layers by their free memory. Warns of a split
// that `target.gpu` did not ask for, and fails if the layers that it asks for do not fit.
std::shared_ptr<Program> compile_to_fit(Target target, ir::Graph graph, ir::Sizes bounds, int threads,
                                        const Reporter& reporter);

// The same, loaded.
std::shared_ptr<const Program> load_to_fit(Target target, ir::Graph graph, ir::Sizes bounds,
                                           const TensorSource& source, int threads, const Reporter& reporter);

}  // namespace quern
