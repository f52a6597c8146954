// Runs graphs on arrays, and compares the results.
#pragma once

#include "check/case.h"
#include "runtime/instance.h"

namespace quern {

using Outputs = std::vector<Array>;

// The runs' largest sizes, plus `slack`.
std::vector<int64_t> bounds_for(const ir::Graph& graph, std::span<const RunData> runs, int64_t slack = 0);

// An instance that fits these runs. Outputs start as NaN, and writing outside one is an error.
class Runner {
 public:
  // With `guarded`, so is writing outside the device's own buffers; and NaN fills those, and surrounds each
  // input. Bounds lie `slack` above the sizes.
  Runner(const std::shared_ptr<const Program>& program, std::span<const RunData> runs, int threads,
         bool guarded = false, int64_t slack = 0);

  Outputs run(const RunData& data);
  Instance& instance() { return instance_; }

 private:
  Instance instance_;
  bool guarded_;
};

struct Difference {
  // The largest, as a share of the largest expected value near it: in its row, or its 64 values if that is
  // more. Infinite for a wrong index, infinity or NaN.
  double error = 0;
  int64_t place = 0;
  double actual = 0;
  double expected = 0;
};

Difference compare(const Array& actual, const Array& expected, const ir::Type& type);
// "an error of 0.31 (0.1 is allowed): at [3, 17] it gave 0.5 for 0.25"
std::string describe(const Difference& difference, double tolerance, const ir::Type& type);

// `rounds` has a bit for each QUERN_ROUNDS_ value among the kernels used.
double tolerance_for(uint32_t rounds, Data data);
uint32_t rounds_of(const Part& part, const Part::Step& step);
uint32_t rounds_of(const Program& program);

}  // namespace quern
