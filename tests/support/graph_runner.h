// Builds a graph with random weights and inputs, and runs it on a device.
#pragma once

#include <cmath>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "base/half.h"
#include "base/numbers.h"
#include "ir/builder.h"
#include "quant/codec.h"
#include "runtime/instance.h"
#include "runtime/registry.h"
#include "support/helpers.h"

namespace quern {

struct MemoryTensors : TensorSource {
  Metadata settings;
  std::vector<TensorInfo> infos;
  std::vector<std::vector<uint8_t>> contents;

  void add(std::string name, const Format& format, std::vector<int64_t> shape, std::vector<uint8_t> bytes) {
    infos.push_back({std::move(name), std::move(shape), &format, std::string(format.name)});
    contents.push_back(std::move(bytes));
  }

  const Metadata& metadata() const override { return settings; }
  std::span<const TensorInfo> tensors() const override { return infos; }
  // A copy of just these rows, so that the sanitizers see a read past them.
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override {
    const int64_t row_bytes = infos[index].format->bytes_for(infos[index].columns());
    const auto first = contents[index].begin() + first_row * row_bytes;
    return Bytes::owning({first, first + row_count * row_bytes});
  }
};

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  float uniform() { return static_cast<float>(engine_() >> 8) * 0x1p-23F - 1; }

  std::vector<float> floats(int64_t count, float size = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = size * uniform();
    return values;
  }

  // Floats that 8-bit blocks of 32 hold exactly, so that an integer kernel has no excuse.
  std::vector<float> exact_floats(int64_t count, float size = 1) {
    std::vector<float> values(count);
    for (int64_t first = 0; first < count; first += 32) {
      const float step = size * (1.5F + uniform()) / 256;
      const int64_t length = std::min<int64_t>(32, count - first);
      for (int64_t i = 0; i < length; ++i) values[first + i] = step * static_cast<float>(below(255) - 127);
      values[first + below(length)] = step * (below(2) == 0 ? 127.0F : -127.0F);
    }
    return values;
  }

  // Every byte of a block but its scales is random, or `fill`.
  std::vector<uint8_t> weights(const Format& format, int64_t count, std::optional<uint8_t> fill = {}) {
    std::vector<uint8_t> bytes(format.bytes_for(count));
    if (!format.quantised()) {
      encode(format, floats(count, 0.1F), bytes);
      return bytes;
    }
    for (uint8_t& byte : bytes) byte = fill.value_or(static_cast<uint8_t>(below(256)));
    const float size = 0.2F / static_cast<float>(format.has_levels ? 256 : 1 << format.code_bits()) /
                       (format.group_scales == GroupScales::none ? 1.0F : 64.0F);
    for (size_t block = 0; block < bytes.size(); block += format.block_bytes) {
      for (const int offset : {format.scale_offset, format.minimum_offset}) {
        if (offset >= 0) store_unaligned(&bytes[block + offset], float_to_f16(size * uniform()));
      }
    }
    return bytes;
  }

 private:
  std::mt19937 engine_;
};

using Outputs = std::vector<std::vector<float>>;

// A graph with the data for one run. Its tensors' outermost axis is a symbol: at its bound with one thread,
// and below it with more.
class Case {
 public:
  explicit Case(uint32_t seed = 1) : random(seed) {}

  ir::Dim symbol(int64_t size) {
    const auto [known, is_new] = symbols_.emplace(size, ir::Dim());
    if (is_new) {
      known->second = builder.symbol("size " + std::to_string(size));
      sizes_.push_back(size);
    }
    return known->second;
  }

  ir::Value input(ir::Shape shape, std::vector<float> values) {
    shape[0] = shape.size() > 1 ? symbol(shape[0].constant) : shape[0];
    inputs_.push_back(floats_.emplace_back(std::move(values)).data());
    return builder.add(ir::Input{"floats", ir::Kind::floats, shape});
  }

  ir::Value input(const ir::Shape& shape, float size = 1) {
    return input(shape, random.exact_floats(ir::Type{.shape = shape}.elements({}), size));
  }

  ir::Value indices(std::vector<int32_t> values) {
    const ir::Dim length = symbol(std::ssize(values));
    inputs_.push_back(indices_.emplace_back(std::move(values)).data());
    return builder.add(ir::Input{"indices", ir::Kind::indices, {length}});
  }

  ir::Value weight(const Format& format, int64_t rows, int64_t columns, std::optional<uint8_t> fill = {}) {
    const std::string name = "weight " + std::to_string(tensors.infos.size());
    tensors.add(name, format, {rows, columns}, random.weights(format, rows * columns, fill));
    return builder.add(ir::Weight{name, &format, ir::Kind::weight, {rows, columns}});
  }

  std::shared_ptr<const Program> compile(const Target& device) const {
    return load_program(device, builder.finish(outputs), tensors, 2, {});
  }

  // Runs twice, so that the second run finds dirty scratch memory. Outputs start as NaN and have guard
  // values.
  Outputs run(const Target& device, int threads = 1) const {
    constexpr size_t guard = 64;
    std::vector<int64_t> bounds = sizes_;
    for (int64_t& bound : bounds) bound = std::max<int64_t>(bound + (threads > 1 ? 3 : 0), 1);
    Instance instance(compile(device), bounds, threads);
    Outputs results(outputs.size());
    for (int round = device.info().name == "reference" ? 1 : 0; round < 2; ++round) {
      std::vector<void*> targets;
      for (size_t i = 0; i < outputs.size(); ++i) {
        results[i].assign(outputs[i].type().elements(sizes_), NAN);
        results[i].resize(results[i].size() + guard, 7.0F);
        targets.push_back(results[i].data());
      }
      instance.run(sizes_, inputs_, targets);
    }
    for (std::vector<float>& result : results) {
      EXPECT_EQ(std::count(result.end() - guard, result.end(), 7.0F), guard) << "written past an output";
      result.resize(result.size() - guard);
    }
    return results;
  }

  Random random;
  ir::Builder builder;
  MemoryTensors tensors;
  std::vector<ir::Value> outputs;

 private:
  std::map<int64_t, ir::Dim> symbols_;
  std::vector<int64_t> sizes_;
  std::vector<std::vector<float>> floats_;
  std::vector<std::vector<int32_t>> indices_;
  std::vector<const void*> inputs_;
};

// The largest difference, as a share of the largest expected value. A NaN makes it infinite.
inline double largest_error(std::span<const float> actual, std::span<const float> expected) {
  double error = actual.size() == expected.size() ? 0 : INFINITY;
  double largest = 1e-30;
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    const double difference = std::abs(double{actual[i]} - expected[i]);
    error = std::isnan(difference) ? INFINITY : std::max(error, difference);
    largest = std::max<double>(largest, std::abs(expected[i]));
  }
  return error / largest;
}

inline Target open_device(std::string_view name, RuntimeOptions options = {}) {
  if (options.backend_path.empty()) options.backend_path = {QUERN_PLUGINS};
  return Registry(std::move(options), {}).open(name).alone();
}

}  // namespace quern
