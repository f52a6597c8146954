#include "runtime/placement.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/error.h"

namespace quern {
namespace {

using ir::Id;

// A graph with all that a device declines expanded, as far as that goes.
struct Fitted {
  ir::Rewritten expanded;
  std::vector<std::string> declined;   // for each old node: why it does not run as it is
  std::vector<std::string> obstacles;  // for each old node: why it does not run at all
};

std::vector<Refusal> refusals_of(const Device& device, const ir::Graph& graph, DepthwiseForm form) {
  std::vector<Refusal> refusals = device.check(graph);
  for (Id id = 0; form == DepthwiseForm::im2col && id < graph.size(); ++id) {
    if (graph[id].as<ir::DepthwiseConv>() != nullptr)
      refusals.push_back({id, "the im2col form was asked for"});
  }
  for (const auto& [node, reason] : refusals) {
    if (form != DepthwiseForm::direct || graph[node].as<ir::DepthwiseConv>() == nullptr) continue;
    throw Unplaceable(
        fmt::format("device {} cannot run {} directly: {}; allow the im2col form, or use another device",
                    device.info().name, describe(graph, node), reason),
        reason);
  }
  return refusals;
}

Fitted fit(const ir::Graph& whole, const Device& device, DepthwiseForm form) {
  Fitted fitted = {ir::Rewritten::unchanged(whole), std::vector<std::string>(whole.size()),
                   std::vector<std::string>(whole.size())};
  std::vector<std::string> reasons;
  for (bool first = true;; first = false) {
    const ir::Graph& graph = fitted.expanded.graph;
    reasons.assign(graph.size(), "");
    bool expandable = false;
    for (auto& [node, reason] : refusals_of(device, graph, form)) {
      reasons[node] = reason.empty() ? "it gives no reason" : std::move(reason);
      expandable |= is_composite(graph[node].op);
    }
    if (first) fitted.declined = reasons;
    if (!expandable) break;
    fitted.expanded =
        fitted.expanded.then(expand_composites(graph, [&](Id id) { return !reasons[id].empty(); }));
  }
  const ir::Graph& graph = fitted.expanded.graph;
  const std::vector<bool> needed = needed_nodes(graph);
  for (Id id = 0; id < graph.size(); ++id) {
    // Sources are copied to their readers' device, so one that is refused takes its readers with it.
    std::string reason = reasons[id];
    for (const Id operand : graph[id].operands) {
      if (reason.empty() && graph[operand].operands.empty()) reason = reasons[operand];
    }
    std::string& obstacle = fitted.obstacles[fitted.expanded.origins[id]];
    if (needed[id] && obstacle.empty()) obstacle = reason;
  }
  return fitted;
}

// From each first expert product to the last reader of its picks.
std::vector<bool> expert_stretches(const ir::Graph& graph) {
  std::vector<Id> last_readers(graph.size());
  for (Id id = 0; id < graph.size(); ++id) {
    for (const Id operand : graph[id].operands) last_readers[operand] = id;
  }
  std::vector<bool> inside(graph.size());
  for (Id id = 0, end = ir::no_value; id < graph.size(); ++id) {
    if (graph[id].as<ir::ExpertMatmul>() != nullptr) end = std::max(end, last_readers[graph[id].operands[2]]);
    inside[id] = id <= end;
  }
  return inside;
}

class Placer {
 public:
  Placer(const ir::Graph& graph, const Target& target, std::span<const Share> shares)
      : graph_(graph),
        target_(target),
        shares_(shares),
        fitted_(target.devices.size()),
        is_work_(needed_nodes(graph)),
        is_output_(graph.size()),
        is_experts_(target.gpu.cpu_experts ? expert_stretches(graph) : std::vector<bool>(graph.size())),
        parts_(graph.size(), -1) {
    for (const Id id : graph.outputs()) is_output_[id] = graph[id].as<ir::Input>() == nullptr;
    for (Id id = 0; id < graph.size(); ++id)
      is_work_[id] = is_work_[id] && (!is_source(id) || is_output_[id]);
  }

  Placement run() {
    std::vector<size_t> devices;  // of the parts
    const std::vector<Id> ends = cache_stretch_ends(graph_);
    for (Id first = 0, last = 0; first < graph_.size(); first = ++last) {
      for (Id id = first; id <= last; ++id) last = std::max(last, ends[id]);
      if (!is_work_[first]) continue;
      const size_t preferred = preferred_by(first);
      const size_t device = device_for(first, last, preferred);
      if (devices.empty() || devices.back() != device) devices.push_back(device);
      for (Id id = first; id <= last; ++id) {
        if (!is_work_[id]) continue;
        parts_[id] = static_cast<int>(devices.size()) - 1;
        note_fallback(id, preferred, device);
      }
    }
    for (Id id = 0; id < graph_.size(); ++id) {
      for (const Id operand : graph_[id].operands) {
        if (is_work_[id] && !is_source(operand) && parts_[operand] != parts_[id]) is_output_[operand] = true;
      }
    }
    for (int part = 0; part < std::ssize(devices); ++part) cut(part, devices[part]);
    return std::move(placement_);
  }

 private:
  bool is_source(Id id) const { return graph_[id].operands.empty(); }

  const Fitted& fitted(size_t device) {
    std::optional<Fitted>& known = fitted_[device];
    return known ? *known : known.emplace(fit(graph_, target_.devices[device], target_.depthwise));
  }

  // Those from `first` on. A CPU that is named before it comes after the GPUs.
  std::vector<size_t> choices_from(size_t first) const {
    std::vector<size_t> order(target_.devices.size() - first);
    std::iota(order.begin(), order.end(), first);
    for (size_t device = 0; device < first; ++device) {
      if (target_.devices[device].info().rank != QUERN_RANK_CPU) continue;
      order.insert(
          std::find_if_not(order.begin() + 1, order.end(), [&](size_t other) { return is_gpu(other); }),
          device);
    }
    return order;
  }

  bool is_gpu(size_t device) const { return target_.devices[device].info().is_gpu(); }

  size_t preferred_by(Id id) const {
    size_t device = 0;
    for (const Share& share : shares_) device = share.first <= id ? share.device : device;
    if (!is_experts_[id]) return device;
    const std::vector<size_t> order = choices_from(device);
    return *std::find_if_not(order.begin(), order.end() - 1, [&](size_t other) { return is_gpu(other); });
  }

  size_t device_for(Id first, Id last, size_t preferred) {
    std::string complaints;
    std::string reason;
    for (const size_t device : choices_from(preferred)) {
      Id id = first;
      while (id <= last && (!is_work_[id] || fitted(device).obstacles[id].empty())) ++id;
      if (id > last) return device;
      if (device == preferred) reason = fitted(device).obstacles[id];
      complaints += fmt::format("device {} cannot run {}: {}; ", target_.devices[device].info().name,
                                describe(graph_, id), fitted(device).obstacles[id]);
    }
    throw Unplaceable(complaints + "use another device", reason);
  }

  void note_fallback(Id id, size_t preferred, size_t device) {
    const Fitted& there = fitted(preferred);
    std::string reason = there.declined[id];
    if (device != preferred && there.obstacles[id] != reason) {
      reason += (reason.empty() ? "" : ", and ") + there.obstacles[id];
    }
    if (device != preferred && reason.empty()) reason = "it lies between the uses of a cache that has moved";
    if (!reason.empty()) placement_.fallbacks.push_back({id, preferred, device, std::move(reason)});
  }

  static std::vector<Id> effects_in(const ir::Graph& graph, auto chosen) {
    std::vector<Id> writes;
    for (Id id = 0; id < graph.size(); ++id) {
      if (has_effect(graph[id].op) && chosen(id)) writes.push_back(id);
    }
    return writes;
  }

  void cut(int part, size_t device) {
    std::vector<Id> outputs;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (parts_[id] == part && is_output_[id]) outputs.push_back(id);
    }
    ir::Rewritten piece =
        extract(graph_, outputs, effects_in(graph_, [&](Id id) { return parts_[id] == part; }),
                [&](Id id) { return parts_[id] != part && !is_source(id); });
    const std::vector<std::string>& declined = fitted(device).declined;
    if (std::ranges::any_of(piece.origins, [&](Id id) { return !declined[id].empty(); })) {
      piece = piece.then(fit(piece.graph, target_.devices[device], target_.depthwise).expanded);
      // An expansion may have cut a weight into pieces, and left the whole unused.
      piece = piece.then(extract(piece.graph, piece.graph.outputs(),
                                 effects_in(piece.graph, [](Id) { return true; }), [](Id) { return false; }));
    }
    placement_.parts.push_back({device, std::move(piece), std::move(outputs)});
  }

  const ir::Graph& graph_;
  const Target& target_;
  std::span<const Share> shares_;
  std::vector<std::optional<Fitted>> fitted_;
  std::vector<bool> is_work_;
  std::vector<bool> is_output_;   // of its part
  std::vector<bool> is_experts_;  // and so kept off the GPUs
  std::vector<int> parts_;
  Placement placement_;
};

}  // namespace

std::vector<Id> cache_stretch_ends(const ir::Graph& graph) {
  const std::vector<bool> needed = needed_nodes(graph);
  std::vector<Id> ends(graph.size());
  std::vector<Id> first_uses(graph.size(), ir::no_value);  // of each version's cache
  for (Id id = 0; id < graph.size(); ++id) {
    for (const Id operand : graph[id].operands) {
      if (!needed[id] || graph[operand].type.kind != ir::Kind::kv_cache) continue;
      if (first_uses[operand] == ir::no_value) first_uses[operand] = id;
      first_uses[id] = first_uses[operand];
      ends[first_uses[id]] = id;
    }
  }
  return ends;
}

Placement place(const ir::Graph& graph, const Target& target, std::span<const Share> shares) {
  return Placer(graph, target, shares).run();
}

}  // namespace quern
