#include "backends/shaders/commands.h"

#include <algorithm>

#include "backends/kit/replay.h"
#include "backends/kit/step_ledger.h"
#include "base/error.h"

namespace quern::shaders {
namespace {

bool overlap(const Window& a, const Window& b) {
  return a.block == b.block && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

class Lister {
 public:
  Lister(const Layout& layout, const Abilities& device) : layout_(layout), device_(device) {}

  void add(Launch launch) {
    if (work_ > 0 && work_ + launch.work > device_.submission_work) {
      commands.list.emplace_back(Submit());
      work_ = 0;
    }
    work_ += launch.work;
    const int64_t lines = divide_up(launch.groups, device_.line_groups);
    const auto width = static_cast<uint32_t>(divide_up(launch.groups, lines));
    Dispatch dispatch = {std::move(launch.kernel), {}, {}, {width, static_cast<uint32_t>(lines)}};
    for (size_t word = 0; word < launch.pushed.size(); ++word) dispatch.pushed.at(word) = launch.pushed[word];
    dispatch.pushed[0] = static_cast<uint32_t>(launch.groups);
    dispatch.pushed[1] = width;

    std::array<std::vector<Bound>, binding_count> slots;
    for (const auto& [place, operand] : launch.operands)
      slots[operand.slot].push_back(locate(operand, place));
    const size_t result = slots[written_slot][0].place;
    int64_t spare_used = 0;
    for (int slot = written_slot - 1; slot >= 0; --slot) {
      if (!can_share(slots[slot])) move_to_spare(slots[slot], spare_used);
      if (device_.binds_written_once &&
          join_result(slots[slot], slots[written_slot], slot != launch.unjoined_slot, spare_used))
        dispatch.kernel.joined_slots |= 1 << slot;
    }
    std::vector<Window> reads;
    Window written;
    for (int slot = 0; slot < binding_count; ++slot) {
      if (!slots[slot].empty()) dispatch.bindings[slot] = binding_for(slots[slot]);
      for (const Bound& bound : slots[slot]) {
        dispatch.pushed[bound.place] =
            static_cast<uint32_t>((bound.origin - dispatch.bindings[slot].offset) / 4);
        (bound.place == result ? written : reads.emplace_back()) = bound.touched;
      }
    }
    order(reads, written);
    commands.list.emplace_back(std::move(dispatch));
  }

  Commands commands;

 private:
  // An operand, in bytes of its block.
  struct Bound {
    Window touched;
    int64_t origin;
    size_t place;
  };

  Bound locate(const Operand& operand, size_t place) const {
    const Layout::Place home = layout_.places[operand.buffer];
    return {{home.block, home.offset + 4 * operand.words.first, 4 * operand.words.count},
            home.offset + 4 * operand.origin,
            place};
  }

  static Window around(std::span<const Bound> sharers) {
    int64_t begin = INT64_MAX;
    int64_t end = 0;
    for (const Bound& bound : sharers) {
      begin = std::min(begin, bound.touched.offset / alignment * alignment);
      end = std::max(end, bound.touched.offset + bound.touched.bytes);
    }
    return {sharers[0].touched.block, begin, round_up(std::max<int64_t>(end - begin, 1), 16)};
  }

  bool can_share(std::span<const Bound> sharers) const {
    if (sharers.size() < 2) return true;
    const auto is_elsewhere = [&](const Bound& bound) {
      return bound.touched.block != sharers[0].touched.block;
    };
    return std::ranges::none_of(sharers, is_elsewhere) && around(sharers).bytes <= device_.binding_bytes;
  }

  // As much of the block's start as can be bound, if that will do: then most dispatches have the same
  // bindings.
  Window binding_for(std::span<const Bound> sharers) const {
    const Window least = around(sharers);
    if (least.block == spare() || least.offset + least.bytes > device_.binding_bytes) return least;
    return {least.block, 0, std::min(layout_.blocks[least.block], device_.binding_bytes)};
  }

  // Operands that lie in the written block move to its binding, or if that cannot reach them, to the spare.
  bool join_result(std::vector<Bound>& sharers, std::vector<Bound>& results, bool may_join,
                   int64_t& spare_used) {
    if (sharers.empty() || sharers[0].touched.block != results[0].touched.block) return false;
    std::vector<Bound> both = results;
    both.insert(both.end(), sharers.begin(), sharers.end());
    if (!may_join || !can_share(both)) {
      move_to_spare(sharers, spare_used);
      return false;
    }
    results = std::move(both);
    sharers.clear();
    return true;
  }

  int spare() const { return static_cast<int>(layout_.blocks.size()); }

  void move_to_spare(std::span<Bound> sharers, int64_t& used) {
    for (Bound& bound : sharers) {
      const Window to = {spare(), used + bound.touched.offset % 16, bound.touched.bytes};
      if (to.bytes > 0) {
        order({&bound.touched, 1}, to);
        commands.list.emplace_back(Copy{bound.touched, to});
      }
      bound = {to, bound.origin + to.offset - bound.touched.offset, bound.place};
      used = round_up(to.offset + to.bytes + 1, alignment);
    }
    commands.spare_bytes = std::max(commands.spare_bytes, used);
  }

  // Adds a barrier if the next command must wait for any since the last.
  void order(std::span<const Window> reads, const Window& written) {
    const auto meets = [](const std::vector<Window>& earlier, const Window& window) {
      return std::ranges::any_of(earlier, [&](const Window& other) { return overlap(window, other); });
    };
    constexpr size_t most_tracked = 256;  // so that listing takes linear time
    if (meets(written_, written) || meets(read_, written) || written_.size() == most_tracked ||
        std::ranges::any_of(reads, [&](const Window& window) { return meets(written_, window); })) {
      commands.list.emplace_back(Barrier());
      read_.clear();
      written_.clear();
    }
    read_.insert(read_.end(), reads.begin(), reads.end());
    written_.push_back(written);
  }

  const Layout& layout_;
  const Abilities& device_;
  std::vector<Window> read_, written_;  // since the last barrier
  double work_ = 0;                     // in this submission
};

}  // namespace

Commands list_commands(const ir::Graph& graph, const Lowered& lowered, const Layout& layout,
                       const RunShape& run, const Abilities& device) {
  const std::vector<bool> needed =
      kit::needed_steps(kit::accesses_of(lowered.steps), lowered.buffers, lowered.outputs, run.wanted);
  Lister lister(layout, device);
  for (int32_t index = 0; index < std::ssize(needed); ++index) {
    const Step& step = lowered.steps[index];
    Frame frame = {run.sizes, run.bounds, device, layout, {}, step.info.kernels[0]};
    try {
      if (needed[index]) step.launch(frame);
    } catch (const Error& error) {
      fail(error.code(), "cannot run {}: {}", describe(graph, step.info.node), error.what());
    }
    for (Launch& launch : frame.launches) lister.add(std::move(launch));
    if (!frame.launches.empty()) lister.commands.list.emplace_back(StepEnd{index, frame.row});
  }
  for (auto& command : lister.commands.list) {
    if (auto* barrier = std::get_if<Barrier>(&command))
      barrier->with_copies = lister.commands.spare_bytes > 0;
  }
  return std::move(lister.commands);
}

}  // namespace quern::shaders
