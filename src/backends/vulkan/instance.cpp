// A run's commands are recorded when its sizes first come, and replayed at any position after that.
#include "backends/vulkan/instance.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/kit/replay.h"
#include "backends/shaders/memory_map.h"
#include "backends/vulkan/replay.h"

namespace quern::vulkan {
namespace {

constexpr size_t most_replays = 64;
// Up to this many bytes of inputs go in one copy, whatever their sizes.
constexpr int64_t most_copied_whole = 64 << 10;
constexpr std::string_view working_memory = "the cache and working memory: use a smaller context or batch";

// What the largest run needs of the spare block.
int64_t spare_bytes(const Compiled& program, const shaders::MemoryMap& map, ir::Sizes bounds) {
  const shaders::RunShape largest = {bounds, bounds, std::vector(program.lowered.outputs.size(), true)};
  return list_commands(program.graph, program.lowered, map.layout, largest, program.device).spare_bytes;
}

class Instance final : public kit::Instance {
 public:
  Instance(const Compiled& program, const kit::InstanceConfig& config)
      : program_(program),
        gpu_(program.gpu),
        bounds_(config.bounds.begin(), config.bounds.end()),
        is_timed_(config.profiled),
        map_(program.graph, program.lowered, program.weights, config, program.device),
        matters_(kit::symbols_in_launches(program.graph)) {
    for (const int64_t bytes : std::span(map_.layout.blocks).subspan(program.blocks.size()))
      own_.push_back(gpu_.allocate(bytes, Home::device, working_memory));
    grow(spare_, spare_bytes(program, map_, bounds_), Home::device);
    if (map_.plan.guarded) poison_from(0);
  }

  void submit(const kit::Run& run) override {
    if (last_ != nullptr) last_->recording.is_done(true);
    if (map_.plan.guarded) poison_from(map_.plan.state_bytes);
    choose_key(run);
    list_outputs(run);
    if (arena().mapped == nullptr) grow(inbound_, map_.input_bytes, Home::host);
    const auto known = replays_.find(key_);
    last_ = known != replays_.end() ? known->second.get() : record();
    uint8_t* inputs = arena().mapped != nullptr ? arena().mapped : inbound_.mapped;
    for (size_t index = 0; index < run.inputs.size(); ++index) {
      if (const int64_t bytes = input_bytes(index, run.sizes); bytes > 0)
        std::memcpy(inputs + map_.inputs[index], run.inputs[index], bytes);
    }
    last_->recording.start();
  }

  bool poll(bool wait) override {
    if (last_ != nullptr && !last_->recording.is_done(wait)) return false;
    for (const Output& output : outputs_) {
      const Buffer& home = block(output.place.block);
      std::memcpy(output.target,
                  home.is_cached ? home.mapped + output.place.offset : outbound_.mapped + output.staged,
                  output.bytes);
    }
    outputs_.clear();
    if (map_.plan.guarded) check_guards();
    return true;
  }

  std::span<const quern_plugin_event> events() override {
    return last_ != nullptr ? last_->events() : std::span<const quern_plugin_event>();
  }

 private:
  struct Output {
    shaders::Layout::Place place;
    int64_t staged;  // its offset in outbound_, unless the host can read it where it is
    int64_t bytes;
    void* target;
  };

  const Buffer& arena() const { return own_.back(); }
  const Buffer& block(size_t index) const {
    return index < program_.blocks.size() ? program_.blocks[index] : own_[index - program_.blocks.size()];
  }
  int64_t input_bytes(size_t input, ir::Sizes sizes) const {
    return 4 * program_.graph[program_.graph.inputs()[input]].type.elements(sizes);
  }

  // Recordings refer to the old buffer, so they go with it.
  void grow(Buffer& buffer, int64_t bytes, Home home) {
    if (bytes <= buffer.bytes) return;
    forget_replays();
    buffer = {};
    buffer = gpu_.allocate(bytes, home, working_memory);
  }

  void forget_replays() {
    last_ = nullptr;
    replays_.clear();
  }

  // Positions and page tables are data. A table's length only decides how attention is split, so a power of
  // two stands for it.
  void choose_key(const kit::Run& run) {
    key_.clear();
    for (size_t symbol = 0; symbol < bounds_.size(); ++symbol) {
      const auto rounded =
          static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(run.sizes[symbol], 2)));
      key_.push_back(matters_[symbol] ? run.sizes[symbol] : std::min(rounded, bounds_[symbol]));
    }
    for (const void* output : run.outputs) key_.push_back(output != nullptr ? 1 : 0);
  }

  void list_outputs(const kit::Run& run) {
    outputs_.clear();
    int64_t staged = 0;
    for (size_t index = 0; index < run.outputs.size(); ++index) {
      const int64_t bytes = 4 * program_.graph[program_.graph.outputs()[index]].type.elements(run.sizes);
      if (run.outputs[index] == nullptr || bytes <= 0) continue;
      outputs_.push_back(
          {map_.layout.places[program_.lowered.outputs[index]], staged, bytes, run.outputs[index]});
      if (!block(outputs_.back().place.block).is_cached) staged += bytes;
    }
    grow(outbound_, staged, Home::host);
  }

  Replay* record() {
    const ir::Sizes sizes = std::span(key_).first(bounds_.size());
    const shaders::Commands commands =
        list_commands(program_.graph, program_.lowered, map_.layout,
                      {sizes, bounds_, {key_.begin() + std::ssize(sizes), key_.end()}}, program_.device);
    grow(spare_, commands.spare_bytes, Home::device);
    if (replays_.size() == most_replays) forget_replays();
    auto replay = std::make_unique<Replay>(gpu_);
    Recording& recording = replay->recording;
    if (arena().mapped == nullptr && map_.input_bytes <= most_copied_whole) {
      recording.copy(inbound_, 0, arena(), 0, map_.input_bytes);
    } else if (arena().mapped == nullptr) {
      for (size_t index = 0; index < map_.inputs.size(); ++index)
        recording.copy(inbound_, map_.inputs[index], arena(), map_.inputs[index], input_bytes(index, sizes));
    }
    recording.barrier();
    std::vector<const Buffer*> blocks(map_.layout.blocks.size() + 1, &spare_);
    for (size_t index = 0; index + 1 < blocks.size(); ++index) blocks[index] = &block(index);
    replay->record(commands, program_.pipelines, blocks, is_timed_);
    recording.barrier();
    for (const Output& output : outputs_) {
      if (const Buffer& home = block(output.place.block); !home.is_cached)
        recording.copy(home, output.place.offset, outbound_, output.staged, output.bytes);
    }
    recording.barrier();
    return (replays_[key_] = std::move(replay)).get();
  }

  void poison_from(int64_t offset) const {
    Recording fill(gpu_);
    gpu_.api.vkCmdFillBuffer(fill.commands(), *arena().handle, map_.input_bytes + offset, VK_WHOLE_SIZE,
                             kit::poison_byte * 0x01010101U);
    fill.barrier();
    fill.start();
    fill.is_done(true);
  }

  void check_guards() const {
    const Buffer whole = gpu_.allocate(arena().bytes, Home::host, working_memory);
    Recording read(gpu_);
    read.copy(arena(), 0, whole, 0, whole.bytes);
    read.barrier();
    read.start();
    read.is_done(true);
    map_.plan.check_guards(whole.mapped + map_.input_bytes);
  }

  const Compiled& program_;
  const Gpu& gpu_;
  std::vector<int64_t> bounds_;
  bool is_timed_;
  shaders::MemoryMap map_;
  std::vector<bool> matters_;
  std::vector<Buffer> own_;  // the layout's blocks after the program's
  Buffer spare_, inbound_, outbound_;
  std::map<std::vector<int64_t>, std::unique_ptr<Replay>> replays_;
  // Of the last run.
  std::vector<int64_t> key_;
  std::vector<Output> outputs_;
  Replay* last_ = nullptr;
};

}  // namespace

quern_plugin_memory instance_memory(const Compiled& program, const kit::InstanceConfig& config) {
  const shaders::MemoryMap map(program.graph, program.lowered, program.weights, config, program.device);
  return {0, map.state_bytes,
          map.layout.blocks.back() - map.plan.state_bytes + spare_bytes(program, map, config.bounds)};
}

std::unique_ptr<kit::Instance> make_instance(const Compiled& program, const kit::InstanceConfig& config) {
  return std::make_unique<Instance>(program, config);
}

}  // namespace quern::vulkan
