// A small graph with its weights and inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "check/random.h"
#include "formats/tensor_source.h"
#include "ir/builder.h"
#include "runtime/workload.h"

namespace quern {

struct MemoryTensors : TensorSource {
  Metadata settings;
  std::vector<TensorInfo> infos;
  std::vector<std::vector<uint8_t>> contents;

  void add(std::string name, const Format& format, std::vector<int64_t> shape, std::vector<uint8_t> bytes);

  const Metadata& metadata() const override { return settings; }
  std::span<const TensorInfo> tensors() const override { return infos; }
  // A copy of just these rows, so that the sanitizers see a read past them.
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override;
};

// How much of a kernel's own rounding a case's data brings out.
enum class Data : uint8_t {
  exact,    // none: whatever a kernel may round is representable
  inexact,  // well-behaved numbers
  real,     // a model's, with outliers
};

struct Case {
  ir::Graph graph;
  MemoryTensors weights;
  std::vector<RunData> runs;
  Data data = Data::exact;
  // Neighbouring outputs, in pairs, are two ways to the same numbers. This checks the host's own work too,
  // which the reference shares.
  bool in_pairs = false;
  double operations = 0;  // of the last run, for timing; by default one for each element
};

// Makes a case of one run.
class CaseBuilder {
 public:
  explicit CaseBuilder(uint32_t seed = 1) : random(seed) {}

  // Equal sizes are one symbol.
  ir::Dim symbol(int64_t size);
  // Of exact floats, unless given. With two axes or more, the outermost is a symbol.
  ir::Value input(const ir::Shape& shape, float size = 1);
  ir::Value input(ir::Shape shape, std::vector<float> values);
  ir::Value fixed_input(const ir::Shape& shape, float size = 1);
  // With `columns`, a matrix.
  ir::Value indices(std::vector<int32_t> values, int64_t columns = 0);
  ir::Value weight(const Format& format, const std::vector<int64_t>& shape, std::optional<uint8_t> fill = {});
  // Its scales are powers of two, so F16 holds its values. The tolerance is for one rounded product, and a
  // gate multiplies two.
  ir::Value gate_weight(const Format& format, const std::vector<int64_t>& shape);
  // A weight that is decoded on load.
  ir::Value floats(const std::vector<int64_t>& shape, const Format& format = format::f32);
  // Another run goes before the one being built, with these inputs changed.
  void run_before(const std::map<ir::Id, Array>& inputs);

  Case finish(std::span<const ir::Value> outputs) const;

  Random random;
  ir::Builder builder{"check"};
  MemoryTensors tensors;
  Data data = Data::exact;
  bool in_pairs = false;
  double operations = 0;

 private:
  ir::Value add_input(ir::Kind kind, const ir::Shape& shape, Array values);
  ir::Value add_weight(ir::Kind kind, const Format& format, const std::vector<int64_t>& shape,
                       std::optional<uint8_t> fill);

  std::map<int64_t, ir::Dim> symbols_;
  std::vector<ir::Id> input_ids_;
  RunData run_;
  std::vector<RunData> earlier_;
};

}  // namespace quern
