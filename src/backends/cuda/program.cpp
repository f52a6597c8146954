// A program's weights, which arrive in file layout and are packed on the device.
#include "backends/cuda/program.h"

#include <algorithm>

#include "backends/cuda/instance.h"
#include "base/numbers.h"
#include "quant/codec.h"

namespace quern::cuda {
namespace {

// Each loading thread has its own.
cudaStream_t loading_stream() { return cudaStreamPerThread; }

void upload(void* target, const void* source, int64_t bytes) {
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, loading_stream()), "loading weights");
}

void await_loading() { check(cudaStreamSynchronize(loading_stream()), "loading weights"); }

// Memory from a pool is freed without waiting for the other threads' work.
std::shared_ptr<uint8_t> loading_room(const Gpu& gpu, int64_t bytes) {
  if (!gpu.has_memory_pools) return allocate(bytes, "loading weights");
  void* room = nullptr;
  check(cudaMallocAsync(&room, bytes, loading_stream()), "loading weights");
  return {static_cast<uint8_t*>(room), [](void* memory) { cudaFreeAsync(memory, loading_stream()); }};
}

class Program final : public kit::Program {
 public:
  Program(const ir::Graph& graph, const kit::Switches& switches, const Gpu& gpu)
      : compiled_{gpu, graph, lower(graph, switches, gpu)} {
    for (const Stored& stored : compiled_.lowered.stored) bytes_ += round_up(stored.bytes, alignment);
    for (const Step& step : compiled_.lowered.steps) steps_.push_back(step.info);
  }

  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() override { cudaSetDevice(compiled_.gpu.ordinal); }

  std::span<const kit::StepInfo> steps() const override { return steps_; }

  quern_plugin_weight_info describe_weight(size_t weight) const override {
    const Stored& stored = compiled_.lowered.stored[weight];
    if (!stored.matrix.packed()) return {"floats", 1, stored.bytes};
    return {"tiles", compiled_.graph[stored.node].type.rank() > 2 ? stored.matrix.rows : tile_rows,
            stored.bytes};
  }

  quern_plugin_memory describe_memory(const kit::InstanceConfig& config) const override {
    quern_plugin_memory memory = instance_memory(compiled_, config);
    memory.weight_bytes = bytes_;
    return memory;
  }

  void reserve_weights() override {
    compiled_.gpu.enter();
    memory_ = allocate(bytes_, "the weights: use a smaller model or quantisation, or --device cpu");
    uint8_t* next = memory_.get();
    for (const Stored& stored : compiled_.lowered.stored) {
      if (!stored.numbers.empty()) upload(next, stored.numbers.data(), stored.bytes);
      compiled_.stored.push_back(next);
      next += round_up(stored.bytes, alignment);
    }
    await_loading();
  }

  void load_weight(size_t weight, int64_t first_row, int64_t row_count, const uint8_t* rows) override {
    compiled_.gpu.enter();
    const Stored& stored = compiled_.lowered.stored[weight];
    const Format& format = *compiled_.graph[stored.node].as<ir::Weight>()->format;
    const int64_t columns = compiled_.graph[stored.node].type.columns();
    const int64_t row_bytes = format.bytes_for(columns);
    uint8_t* home = compiled_.stored[weight];
    if (!stored.matrix.packed()) {
      std::vector<float> values(row_count * columns);
      decode(format, std::span(rows, row_count * row_bytes), values);
      upload(home + 4 * first_row * columns, values.data(), 4 * std::ssize(values));
      return await_loading();
    }
    const std::shared_ptr<uint8_t> room = loading_room(compiled_.gpu, row_count * row_bytes);
    upload(room.get(), rows, row_count * row_bytes);
    // Each expert starts a new tile.
    const Matrix& shape = stored.matrix;
    for (int64_t done = 0; done < row_count; done += shape.rows) {
      const int64_t row = first_row + done;
      pack({loading_stream(), compiled_.gpu.multiprocessors}, format, shape, room.get() + done * row_bytes,
           std::min(shape.rows, row_count - done),
           home + row / shape.rows * shape.bytes() + row % shape.rows / tile_rows * shape.tile_bytes);
    }
    check(cudaGetLastError(), "packing weights");
    await_loading();
  }

  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& config) const override {
    return make_instance(compiled_, config);
  }

 private:
  Compiled compiled_;
  std::vector<kit::StepInfo> steps_;
  int64_t bytes_ = 0;
  DeviceMemory memory_;
};

}  // namespace

std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches, const Gpu& gpu) {
  return std::make_unique<Program>(graph, switches, gpu);
}

}  // namespace quern::cuda
