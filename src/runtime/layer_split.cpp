#include "runtime/layer_split.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/ascii.h"
#include "base/byte_size.h"
#include "base/held_warnings.h"

namespace quern {
namespace {

using ir::Id;

// "blk.7" for "blk.7.attn_q.weight"; empty for a name with no number.
std::string_view layer_of(std::string_view name) {
  for (size_t start = 0; start < name.size();) {
    const std::string_view word = name.substr(start, name.find('.', start) - start);
    if (!word.empty() && std::ranges::all_of(word, is_ascii_digit))
      return name.substr(0, start + word.size());
    start += word.size() + 1;
  }
  return "";
}

std::string size_of(int64_t bytes) { return byte_size(static_cast<double>(bytes)); }

// What a model may take of one GPU.
struct Room {
  int64_t bytes;
  std::string description;
};

Room room_on(const Device& gpu, std::optional<int64_t> budget) {
  const int64_t free =
      gpu.free_memory().value_or(gpu.info().is_gpu() ? std::numeric_limits<int64_t>::max() : spare_memory());
  if (budget && *budget <= free) return {*budget, fmt::format("a budget of {}", size_of(*budget))};
  // A worker has left its own margin.
  if (budget || gpu.info().is_remote || !gpu.info().is_gpu())
    return {free, fmt::format("{} free", size_of(free))};
  return {free - driver_margin,
          fmt::format("{} free, of which {} is left to the driver", size_of(free), size_of(driver_margin))};
}

// With other machines among several devices, each takes a share even if one could hold all.
bool spreads(const Target& target) {
  return target.named > 1 &&
         std::ranges::any_of(target.devices, [](const Device& device) { return device.info().is_remote; });
}

class Splitter {
 public:
  Splitter(Target target, const ir::Graph& graph, ir::Sizes bounds, int threads, const Reporter& reporter)
      : target_(std::move(target)),
        graph_(graph),
        bounds_(bounds),
        threads_(threads),
        reporter_(reporter),
        starts_(layer_starts(graph)),
        layers_(std::ssize(starts_)),
        wanted_(std::min(target_.gpu.layers.value_or(layers_), layers_)),
        left_(layers_) {
    while (gpus_ < target_.devices.size() && target_.devices[gpus_].info().is_gpu()) ++gpus_;
    if (spreads(target_)) gpus_ = target_.named;
  }

  std::shared_ptr<Program> run() {
    const Room room = room_on(target_.devices[0], target_.gpu.memory);
    const bool can_share = gpus_ < target_.devices.size() &&
                           (!spreads(target_) || target_.devices[gpus_].info().rank == QUERN_RANK_CPU);
    if (spreads(target_)) return spread(can_share);
    HeldWarnings warnings;
    std::shared_ptr<Program> whole;
    if (wanted_ == layers_ || !can_share)
      whole = std::make_shared<Program>(target_, graph_, warnings.reporter());
    const int64_t needed = whole ? bytes_on_first(*whole) : bytes_for(0, wanted_);
    if (wanted_ == layers_ && needed <= room.bytes) {
      warnings.pass_to(reporter_);
      return whole;
    }
    const std::string shortage = fmt::format(
        "{} {} on {}, which has {}",
        whole ? "the model needs" : fmt::format("{} of the model's {} layers would take", wanted_, layers_),
        size_of(needed), target_.info().name, room.description);
    if (!can_share) {
      fail(Code::out_of_memory, "{}, and no CPU device can take a share of it: see `quern devices`",
           shortage);
    }

    for (size_t gpu = 0; placed() < wanted_ && (gpu < gpus_ || open_spare()); ++gpu)
      fill(gpu, wanted_ - placed());
    if (target_.gpu.layers && placed() < wanted_) {
      fail(Code::out_of_memory, "{}: ask for at most {} GPU layers (-ngl), or use a smaller context or batch",
           shortage, placed());
    }
    return finish(wanted_ > 0 && needed > room.bytes ? shortage : "");
  }

 private:
  int64_t placed() const { return layers_ - left_; }

  // By each one's free memory, or if that leaves layers over, by filling one after another.
  std::shared_ptr<Program> spread(bool can_share) {
    std::vector<double> rooms(gpus_);
    for (size_t gpu = 0; gpu < gpus_; ++gpu)
      rooms[gpu] = std::max<double>(room_on(target_.devices[gpu], target_.gpu.memory).bytes, 1);
    for (size_t gpu = 0; gpu < gpus_; ++gpu) {
      const double part = rooms[gpu] / std::accumulate(rooms.begin() + gpu, rooms.end(), 0.0);
      fill(gpu, std::llround(part * static_cast<double>(wanted_ - placed())));
    }
    if (placed() == wanted_) {
      const bool leaves_one_out = shares_.size() < gpus_ && wanted_ == layers_;
      return finish(leaves_one_out ? "by their free memory, not every device gets a layer" : "");
    }
    left_ = layers_;
    shares_.clear();
    for (size_t gpu = 0; gpu < gpus_; ++gpu) fill(gpu, wanted_ - placed());
    const std::string shortage =
        fmt::format("the devices have room for {} of the model's {} layers", placed(), layers_);
    if (placed() < wanted_ && (!can_share || target_.gpu.layers))
      fail(Code::out_of_memory, "{}: add a worker, or use a smaller context or batch", shortage);
    return finish(placed() < wanted_ ? shortage : "a device is short of memory");
  }

  std::shared_ptr<Program> finish(const std::string& shortage) {
    if (left_ > 0) shares_.insert(shares_.begin(), {0, left_device(), left_});
    if (!shortage.empty()) reporter_.warn(fmt::format("{}: {}", shortage, describe_shares()));
    drop_idle_gpus();
    return std::make_shared<Program>(std::move(target_), graph_, reporter_, std::move(shares_));
  }

  // For the layers that are left: the CPU, which may be among those that have shares.
  size_t left_device() const {
    const auto rank = [](const Device& device) { return device.info().rank; };
    return std::min<size_t>(
        std::ranges::find(target_.devices, QUERN_RANK_CPU, rank) - target_.devices.begin(), gpus_);
  }

  int64_t bytes_on(const Device& device, const std::deque<Part>& parts) const {
    int64_t bytes = 0;
    for (size_t index = 0; const quern_plugin_memory& memory : memory_of(parts, bounds_, threads_)) {
      if (parts[index++].device().info().name == device.info().name)
        bytes += memory.weight_bytes + memory.state_bytes + memory.scratch_bytes;
    }
    return bytes;
  }

  int64_t bytes_on_first(const Program& program) const {
    return bytes_on(target_.devices[0], program.parts());
  }

  // If the GPU took the last `count` of the layers that are left. Compiling allocates nothing on it.
  int64_t bytes_for(size_t gpu, int64_t count) const {
    if (count == 0) return 0;
    std::vector<Share> shares = {{0, gpus_, left_ - count}, {starts_[left_ - count], gpu, count}};
    shares.insert(shares.end(), shares_.begin(), shares_.end());
    std::deque<Part> parts;
    for (Placement::Part& placed : place(graph_, target_, shares).parts) {
      if (placed.device == gpu) parts.emplace_back(target_.devices[gpu], std::move(placed), Reporter());
    }
    return bytes_on(target_.devices[gpu], parts);
  }

  void fill(size_t gpu, int64_t most) {
    const int64_t room = room_on(target_.devices[gpu], target_.gpu.memory).bytes;
    int64_t fitting = 0;
    int64_t too_many = most + 1;
    // Often all that are wanted fit, so they are tried first.
    for (int64_t count = too_many - 1; count > fitting; count = (fitting + too_many) / 2)
      (bytes_for(gpu, count) <= room ? fitting : too_many) = count;
    if (fitting == 0) return;
    left_ -= fitting;
    shares_.insert(shares_.begin(), {starts_[left_], gpu, fitting});
  }

  bool open_spare() {
    while (next_spare_ < target_.spare_gpus.size()) {
      try {
        target_.devices.insert(target_.devices.begin() + gpus_, target_.spare_gpus[next_spare_++]());
        ++gpus_;
        return true;
      } catch (const Error& error) {
        reporter_.warn(fmt::format("a further GPU cannot take a share of the model: {}", error.what()));
      }
    }
    return false;
  }

  std::string describe_shares() const {
    std::string text;
    for (const Share& share : shares_) {
      const std::string& device = target_.devices[share.device].info().name;
      text += text.empty() ? fmt::format("{} of its {} layers go to {}", share.layers, layers_, device)
                           : fmt::format(", {} to {}", share.layers, device);
    }
    return text;
  }

  // So the target's first device is again the one that makes the outputs.
  void drop_idle_gpus() {
    for (size_t gpu = gpus_; gpu-- > 0;) {
      if (std::ranges::count(shares_, gpu, &Share::device) > 0) continue;
      target_.devices.erase(target_.devices.begin() + gpu);
      for (Share& share : shares_) share.device -= share.device > gpu ? 1 : 0;
    }
  }

  Target target_;
  const ir::Graph& graph_;
  ir::Sizes bounds_;
  int threads_;
  const Reporter& reporter_;
  std::vector<Id> starts_;
  int64_t layers_;
  int64_t wanted_;   // on GPUs
  int64_t left_;     // the first layers, which no GPU has taken
  size_t gpus_ = 0;  // the target's first devices
  size_t next_spare_ = 0;
  std::vector<Share> shares_;
};

}  // namespace

std::vector<Id> layer_starts(const ir::Graph& graph) {
  const std::vector<Id> stretch_ends = cache_stretch_ends(graph);
  std::vector<Id> starts = {0};
  std::string_view current;
  Id cache_in_use_until = ir::no_value;
  for (Id id = 0; id < graph.size(); ++id) {
    for (const Id operand : graph[id].operands) {
      const auto* weight = graph[operand].as<ir::Weight>();
      const std::string_view layer = weight != nullptr ? layer_of(weight->label) : "";
      if (layer.empty() || layer == current) continue;
      if (!current.empty() && id > cache_in_use_until && id != starts.back()) starts.push_back(id);
      current = layer;
    }
    cache_in_use_until = std::max(cache_in_use_until, stretch_ends[id]);
  }
  return starts;
}

std::shared_ptr<Program> compile_to_fit(Target target, ir::Graph graph, ir::Sizes bounds, int threads,
                                        const Reporter& reporter) {
  if (target.info().is_gpu() || spreads(target))
    return Splitter(std::move(target), graph, bounds, threads, reporter).run();
  if (target.gpu.layers.value_or(0) > 0 || target.gpu.memory) {
    reporter.warn(fmt::format("no GPU is in use, so the whole model runs on {}", target.info().name));
  }
  return std::make_shared<Program>(std::move(target), std::move(graph), reporter);
}

std::shared_ptr<const Program> load_to_fit(Target target, ir::Graph graph, ir::Sizes bounds,
                                           const TensorSource& source, int threads,
                                           const Reporter& reporter) {
  auto program = compile_to_fit(std::move(target), std::move(graph), bounds, threads, reporter);
  program->load_weights(source, threads, reporter);
  return program;
}

}  // namespace quern
