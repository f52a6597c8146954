// A run's commands are recorded when its sizes first come, and replayed at any position after that.
#include "backends/shaders/instance.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/kit/replay.h"
#include "backends/shaders/memory_map.h"
#include "backends/shaders/transfer.h"

namespace quern::shaders {
namespace {

constexpr size_t most_replays = 64;
// Up to this many bytes of inputs go in one copy, whatever their sizes.
constexpr int64_t most_copied_whole = 64 << 10;
constexpr std::string_view working_memory = "the cache and working memory: use a smaller context or batch";

// What the largest run needs of the spare block.
int64_t spare_bytes(const Compiled& program, const MemoryMap& map, ir::Sizes bounds) {
  const RunShape largest = {bounds, bounds, std::vector(program.lowered.outputs.size(), true)};
  return list_commands(program.graph, program.lowered, map.layout, largest, program.device).spare_bytes;
}

class Instance final : public kit::Instance {
 public:
  Instance(const Compiled& program, const kit::InstanceConfig& config)
      : program_(program),
        driver_(program.driver),
        bounds_(config.bounds.begin(), config.bounds.end()),
        is_timed_(config.profiled),
        map_(program.graph, program.lowered, program.weights, config, program.device),
        matters_(kit::symbols_in_launches(program.graph)) {
    const auto* lender = kit::lender_with<Instance>(map_.layout.blocks.back(), config);
    for (int index = static_cast<int>(program.blocks.size()); index <= map_.arena(); ++index) {
      own_.push_back(lender != nullptr && index == map_.arena()
                         ? lender->own_.back()
                         : driver_.allocate(map_.layout.blocks[index], Home::device, working_memory));
    }
    grow(spare_, spare_bytes(program, map_, bounds_), Home::device);
    if (map_.plan.guarded) poison_from(0);
  }

  void submit(const kit::Run& run) override {
    if (last_ != nullptr) last_->is_done(true);
    if (map_.plan.guarded) poison_from(map_.plan.state_bytes);
    choose_key(run);
    list_outputs(run);
    if (!arena().is_writable) grow(inbound_, map_.input_bytes, Home::inbound);
    const auto known = replays_.find(key_);
    last_ = known != replays_.end() ? known->second.get() : record();
    for (size_t index = 0; index < run.inputs.size(); ++index) {
      if (const int64_t bytes = input_bytes(index, run.sizes); bytes > 0)
        driver_.write(inbound_ ? *inbound_ : arena(), map_.inputs[index], bytes,
                      [&](uint8_t* target) { std::memcpy(target, run.inputs[index], bytes); });
    }
    last_->start();
  }

  bool poll(bool wait) override {
    if (last_ != nullptr && !last_->is_done(wait)) return false;
    for (const Output& output : outputs_) {
      const Block& home = block(output.place.block);
      driver_.read(home.is_readable ? home : *outbound_,
                   home.is_readable ? output.place.offset : output.staged,
                   {static_cast<uint8_t*>(output.target), static_cast<size_t>(output.bytes)});
    }
    outputs_.clear();
    if (map_.plan.guarded) map_.plan.check_guards(download(driver_, arena()).data() + map_.input_bytes);
    return true;
  }

  std::span<const quern_plugin_event> events() override {
    return last_ != nullptr ? last_->events() : std::span<const quern_plugin_event>();
  }

  int64_t scratch_bytes() const { return arena().bytes; }

 private:
  struct Output {
    Layout::Place place;
    int64_t staged;  // its offset in outbound_, unless the host can read it where it is
    int64_t bytes;
    void* target;
  };

  const Block& arena() const { return *own_.back(); }
  const Block& block(size_t index) const {
    return index < program_.blocks.size() ? *program_.blocks[index] : *own_[index - program_.blocks.size()];
  }
  int64_t input_bytes(size_t input, ir::Sizes sizes) const {
    return 4 * program_.graph[program_.graph.inputs()[input]].type.elements(sizes);
  }

  // Recordings refer to the old block, so they go with it.
  void grow(std::unique_ptr<Block>& held, int64_t bytes, Home home) {
    if (bytes <= (held ? held->bytes : 0)) return;
    forget_replays();
    held.reset();
    held = driver_.allocate(bytes, home, working_memory);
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
      if (!block(outputs_.back().place.block).is_readable) staged += bytes;
    }
    grow(outbound_, staged, Home::outbound);
  }

  Replay* record() {
    const ir::Sizes sizes = std::span(key_).first(bounds_.size());
    Commands commands =
        list_commands(program_.graph, program_.lowered, map_.layout,
                      {sizes, bounds_, {key_.begin() + std::ssize(sizes), key_.end()}}, program_.device);
    grow(spare_, commands.spare_bytes, Home::device);
    if (replays_.size() == most_replays) forget_replays();
    std::vector<const Block*> blocks(map_.layout.blocks.size());
    for (size_t index = 0; index < blocks.size(); ++index) blocks[index] = &block(index);
    blocks.insert(blocks.end(), {spare_.get(), inbound_.get(), outbound_.get()});
    add_transfers(commands, sizes);
    std::unique_ptr<Replay> replay = driver_.record(commands, blocks, is_timed_);
    return (replays_[key_] = std::move(replay)).get();
  }

  void add_transfers(Commands& commands, ir::Sizes sizes) const {
    const int inbound = map_.arena() + 2;  // after the spare
    const Barrier barrier = {.with_copies = true};
    Commands first;
    const auto bring = [&](int64_t offset, int64_t bytes) {
      if (inbound_) first.list.emplace_back(Copy{{inbound, offset, bytes}, {map_.arena(), offset, bytes}});
    };
    if (map_.input_bytes <= most_copied_whole) {
      bring(0, map_.input_bytes);
    } else {
      for (size_t index = 0; index < map_.inputs.size(); ++index)
        bring(map_.inputs[index], input_bytes(index, sizes));
    }
    first.list.emplace_back(barrier);
    commands.list.insert(commands.list.begin(), first.list.begin(), first.list.end());
    commands.list.emplace_back(barrier);
    for (const Output& output : outputs_) {
      if (block(output.place.block).is_readable) continue;
      commands.list.emplace_back(Copy{{output.place.block, output.place.offset, output.bytes},
                                      {inbound + 1, output.staged, output.bytes}});
    }
    commands.list.emplace_back(barrier);
  }

  void poison_from(int64_t offset) const {
    constexpr int64_t piece = 16 << 20;
    Uploader uploader(driver_);
    for (offset += map_.input_bytes; offset < arena().bytes; offset += piece) {
      const int64_t bytes = std::min(piece, arena().bytes - offset);
      uploader.write(arena(), offset, bytes,
                     [&](uint8_t* target) { std::memset(target, kit::poison_byte, bytes); });
    }
  }

  const Compiled& program_;
  Driver& driver_;
  std::vector<int64_t> bounds_;
  bool is_timed_;
  MemoryMap map_;
  std::vector<bool> matters_;
  std::vector<std::shared_ptr<Block>> own_;  // the layout's blocks after the program's
  std::unique_ptr<Block> spare_, inbound_, outbound_;
  std::map<std::vector<int64_t>, std::unique_ptr<Replay>> replays_;
  // Of the last run.
  std::vector<int64_t> key_;
  std::vector<Output> outputs_;
  Replay* last_ = nullptr;
};

}  // namespace

quern_plugin_memory instance_memory(const Compiled& program, const kit::InstanceConfig& config) {
  const MemoryMap map(program.graph, program.lowered, program.weights, config, program.device);
  return {0, map.state_bytes,
          (config.borrows ? 0 : map.layout.blocks.back() - map.plan.state_bytes) +
              spare_bytes(program, map, config.bounds)};
}

std::unique_ptr<kit::Instance> make_instance(const Compiled& program, const kit::InstanceConfig& config) {
  return std::make_unique<Instance>(program, config);
}

}  // namespace quern::shaders
