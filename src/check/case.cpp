#include "check/case.h"

#include <cmath>

#include "quant/samples.h"

namespace quern {
namespace {

int64_t elements_of(const ir::Shape& shape) { return ir::Type{.shape = shape}.elements({}); }

}  // namespace

void MemoryTensors::add(std::string name, const Format& format, std::vector<int64_t> shape,
                        std::vector<uint8_t> bytes) {
  infos.push_back({std::move(name), std::move(shape), &format, std::string(format.name)});
  contents.push_back(std::move(bytes));
}

Bytes MemoryTensors::read(size_t index, int64_t first_row, int64_t row_count) const {
  const int64_t row_bytes = infos[index].format->bytes_for(infos[index].columns());
  const auto first = contents[index].begin() + first_row * row_bytes;
  return Bytes::owning({first, first + row_count * row_bytes});
}

ir::Dim CaseBuilder::symbol(int64_t size) {
  const auto [known, is_new] = symbols_.emplace(size, ir::Dim());
  if (is_new) {
    known->second = builder.symbol("size " + std::to_string(size));
    run_.sizes.push_back(size);
  }
  return known->second;
}

ir::Value CaseBuilder::add_input(ir::Kind kind, const ir::Shape& shape, Array values) {
  const ir::Value value = builder.add(ir::Input{"input " + std::to_string(run_.inputs.size()), kind, shape});
  run_.inputs.push_back(std::move(values));
  input_ids_.push_back(value.id);
  return value;
}

ir::Value CaseBuilder::input(ir::Shape shape, std::vector<float> values) {
  if (shape.size() > 1 && shape[0].fixed()) shape[0] = symbol(shape[0].constant);
  return add_input(ir::Kind::floats, shape, {std::move(values)});
}

ir::Value CaseBuilder::input(const ir::Shape& shape, float size) {
  return input(shape, random.exact_floats(ir::Type{.shape = shape}.elements(run_.sizes), size));
}

ir::Value CaseBuilder::fixed_input(const ir::Shape& shape, float size) {
  return add_input(ir::Kind::floats, shape, {random.exact_floats(elements_of(shape), size)});
}

ir::Value CaseBuilder::indices(std::vector<int32_t> values, int64_t columns) {
  ir::Shape shape = {symbol(std::ssize(values) / std::max<int64_t>(columns, 1))};
  if (columns > 0) shape.emplace_back(columns);
  return add_input(ir::Kind::indices, shape, {.indices = std::move(values)});
}

ir::Value CaseBuilder::add_weight(ir::Kind kind, const Format& format, const std::vector<int64_t>& shape,
                                  std::optional<uint8_t> fill) {
  const std::string name = "weight " + std::to_string(tensors.infos.size());
  const ir::Shape dims(shape.begin(), shape.end());
  tensors.add(name, format, shape, random.weights(format, elements_of(dims), fill));
  return builder.add(ir::Weight{name, &format, kind, dims});
}

ir::Value CaseBuilder::weight(const Format& format, const std::vector<int64_t>& shape,
                              std::optional<uint8_t> fill) {
  return add_weight(ir::Kind::weight, format, shape, fill);
}

ir::Value CaseBuilder::gate_weight(const Format& format, const std::vector<int64_t>& shape) {
  const ir::Value value = weight(format, shape);
  std::vector<uint8_t>& bytes = tensors.contents.back();
  for (size_t block = 0; format.quantised() && block < bytes.size(); block += format.block_bytes)
    set_block_sizes(format, &bytes[block], 0.2F * random.uniform(), 0, true);
  return value;
}

ir::Value CaseBuilder::floats(const std::vector<int64_t>& shape, const Format& format) {
  return add_weight(ir::Kind::floats, format, shape, {});
}

void CaseBuilder::run_before(const std::map<ir::Id, Array>& inputs) {
  RunData& run = earlier_.emplace_back(run_);
  for (size_t index = 0; index < input_ids_.size(); ++index) {
    const auto changed = inputs.find(input_ids_[index]);
    if (changed == inputs.end()) continue;
    run.inputs[index] = changed->second;
    const ir::Type& type = builder.node_of({&builder, changed->first}).type;
    if (!type.shape[0].fixed()) run.sizes[type.shape[0].symbol] = std::ssize(changed->second) / type.inner();
  }
}

Case CaseBuilder::finish(std::span<const ir::Value> outputs) const {
  std::vector<RunData> runs = earlier_;
  runs.push_back(run_);
  return {builder.finish(outputs), tensors, std::move(runs), data, in_pairs, operations};
}

}  // namespace quern
