// Finds the first value that a device gets wrong.
//
// The device runs the graph with its usual fusions, and gives out the result of each step. The trusted device
// computes each of those from the device's own earlier results, so errors do not pile up and every step is
// judged alone. The graph goes by in stretches, so memory holds a few layers at a time.
#pragma once

#include <optional>

#include "check/runner.h"

namespace quern {

struct Divergence {
  ir::Id node;
  size_t run;
  Difference difference;
  double tolerance;
  Case test;  // that node, and what it alone needs, with the data that it had
  // The same with the steps that made its operands, which may have handed them over in a form of their own.
  Case with_producers;
};

struct Trace {
  std::optional<Divergence> divergence;
  int64_t values = 0;            // that the device made and got right, in each run
  int64_t moved_values = 0;      // that other devices made for it
  double largest_error = 0;      // of those that passed
  uint32_t rounds = 0;           // as for tolerance_for()
  std::vector<Outputs> outputs;  // the device's, of each run, if nothing diverged
};

// `program` is the whole graph, compiled for the device; it needs no weights.
Trace trace(const Program& program, std::span<const RunData> runs, const TensorSource& source,
            const Target& trusted, int threads, const Reporter& reporter);

}  // namespace quern
