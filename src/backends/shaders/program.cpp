// A program's weights, which are packed on their way to the device.
#include "backends/shaders/program.h"

#include <cstring>
#include <numeric>

#include "backends/shaders/memory_map.h"
#include "backends/shaders/transfer.h"
#include "quant/codec.h"

namespace quern::shaders {
namespace {

class Program final : public kit::Program {
 public:
  explicit Program(Compiled compiled) : compiled_(std::move(compiled)), uploader_(compiled_.driver) {
    compiled_.weights = lay_out_weights(compiled_.lowered, compiled_.device);
    for (const Step& step : compiled_.lowered.steps) steps_.push_back(step.info);
  }

  std::span<const kit::StepInfo> steps() const override { return steps_; }

  quern_plugin_weight_info describe_weight(size_t weight) const override {
    const Stored& stored = compiled_.lowered.stored[weight];
    if (stored.matrix.format == nullptr) return {"floats", 1, stored.bytes};
    return {"panels", compiled_.graph[stored.node].type.rank() > 2 ? stored.matrix.rows : panel_rows,
            stored.bytes};
  }

  quern_plugin_memory describe_memory(const kit::InstanceConfig& config) const override {
    quern_plugin_memory memory = instance_memory(compiled_, config);
    memory.weight_bytes = std::reduce(compiled_.weights.blocks.begin(), compiled_.weights.blocks.end());
    return memory;
  }

  void reserve_weights() override {
    compiled_.blocks.clear();
    for (const int64_t bytes : compiled_.weights.blocks)
      compiled_.blocks.push_back(compiled_.driver.allocate(
          bytes, Home::device, "the weights: use a smaller model or quantisation, or the CPU"));
    for (size_t index = 0; const Stored& stored : compiled_.lowered.stored) {
      if (!stored.numbers.empty())
        write(index, 0, stored.bytes,
              [&](uint8_t* target) { std::memcpy(target, stored.numbers.data(), stored.bytes); });
      ++index;
    }
  }

  void load_weight(size_t weight, int64_t first_row, int64_t row_count, const uint8_t* rows) override {
    const Matrix& matrix = compiled_.lowered.stored[weight].matrix;
    const ir::Node& node = compiled_.graph[compiled_.lowered.stored[weight].node];
    const Format& format = *node.as<ir::Weight>()->format;
    const int64_t columns = node.type.columns();
    const int64_t row_bytes = format.bytes_for(columns);
    if (matrix.format == nullptr) {
      return write(weight, 4 * first_row * columns, 4 * row_count * columns, [&](uint8_t* target) {
        decode(format, std::span(rows, row_count * row_bytes),
               std::span(reinterpret_cast<float*>(target), row_count * columns));
      });
    }
    // Each expert starts a new panel.
    for (int64_t done = 0; done < row_count; done += matrix.rows) {
      const int64_t row = first_row + done;
      const Matrix piece = {&format, std::min(matrix.rows, row_count - done), columns};
      write(weight,
            4 * (row / matrix.rows * matrix.words() + row % matrix.rows / panel_rows * matrix.panel_words()),
            4 * piece.words(), [&](uint8_t* target) { pack(piece, rows + done * row_bytes, target); });
    }
  }

  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& config) const override {
    uploader_.free_stages();
    return make_instance(compiled_, config);
  }

 private:
  void write(size_t stored, int64_t offset, int64_t bytes, const std::function<void(uint8_t*)>& fill) {
    const Layout::Place place = compiled_.weights.places[stored];
    uploader_.write(*compiled_.blocks[place.block], place.offset + offset, bytes, fill);
  }

  Compiled compiled_;
  std::vector<kit::StepInfo> steps_;
  mutable Uploader uploader_;
};

}  // namespace

std::unique_ptr<kit::Program> make_program(Driver& driver, const ir::Graph& graph, Lowered lowered,
                                           const Abilities& device) {
  return std::make_unique<Program>(Compiled{driver, graph, device, std::move(lowered)});
}

}  // namespace quern::shaders
