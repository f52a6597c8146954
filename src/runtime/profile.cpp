#include "runtime/profile.h"

#include <algorithm>

#include "base/json_string.h"

namespace quern {
namespace {

int64_t nanoseconds(Profile::Clock::duration duration) { return std::chrono::nanoseconds(duration).count(); }

std::vector<quern_plugin_event> events_of(const Part& part, quern_plugin_instance* instance,
                                          int64_t duration) {
  if (const auto read = part.device().plugin().table->read_profile) {
    const quern_plugin_event* events = nullptr;
    const size_t count = read(instance, &events);
    return {events, events + count};
  }
  std::vector<quern_plugin_event> shares;
  for (int32_t step = 0, steps = static_cast<int32_t>(part.steps().size()); step < steps; ++step) {
    shares.push_back(
        {step, part.steps()[step].kernels[0], 0, duration * step / steps, duration * (step + 1) / steps});
  }
  return shares;
}

}  // namespace

size_t Profile::total_for(const Device& device, int32_t kernel) {
  std::vector<int64_t>& known = totals_by_device_[device.info().name];
  known.resize(std::max(known.size(), device.kernels().size()), -1);
  if (known[kernel] < 0) {
    known[kernel] = std::ssize(summary_.totals);
    summary_.totals.push_back(
        {device.info().name, device.kernels()[kernel].name, device.kernels()[kernel].role});
  }
  return known[kernel];
}

void Profile::add_run(const ir::Graph& graph, const Part& part, quern_plugin_instance* instance,
                      Clock::time_point start) {
  const int64_t duration = nanoseconds(Clock::now() - start);
  const int64_t offset = nanoseconds(start - origin_);
  const std::scoped_lock lock(mutex_);
  summary_.run_nanoseconds += duration;
  std::vector<bool> counted(part.steps().size());
  for (const quern_plugin_event& event : events_of(part, instance, duration)) {
    if (event.step < 0 || event.step >= std::ssize(counted) ||
        std::ranges::count(part.steps()[event.step].kernels, event.kernel) == 0) {
      fail(Code::device, "device {} ran a kernel that it did not list for that step: mend its plugin",
           part.device().info().name);
    }
    const Part::Step& step = part.steps()[event.step];
    for (const int32_t kernel : step.kernels) {
      if (kernel != event.kernel && part.device().kernels()[kernel].role == QUERN_ROLE_KERNEL) continue;
      const size_t total = total_for(part.device(), kernel);
      summary_.totals[total].calls += counted[event.step] ? 0 : 1;
      summary_.totals[total].nanoseconds += event.end - event.begin;
    }
    counted[event.step] = true;
    if (events_.size() < most_traced_events) {
      events_.push_back({total_for(part.device(), event.kernel), step.node, name_of(graph[step.node].op),
                         event.track, offset + event.begin, offset + event.end});
    } else {
      ++summary_.untraced_events;
    }
  }
}

void Profile::clear() {
  const std::scoped_lock lock(mutex_);
  summary_ = {};
  totals_by_device_.clear();
  events_.clear();
}

Profile::Summary Profile::summary() const {
  const std::scoped_lock lock(mutex_);
  Summary sorted = summary_;
  std::ranges::stable_sort(sorted.totals, std::greater(), &Total::nanoseconds);
  return sorted;
}

void Profile::write_trace(const Path& path) const {
  const std::scoped_lock lock(mutex_);
  const auto process = [&](const std::string& device) {
    return 1 + std::distance(totals_by_device_.begin(), totals_by_device_.find(device));
  };
  AtomicFile file(path);
  std::string text = R"({"displayTimeUnit": "ns", "traceEvents": [)";
  const char* separator = "\n";
  for (const auto& [device, totals] : totals_by_device_) {
    text += fmt::format(R"({}{{"ph": "M", "name": "process_name", "pid": {}, "args": {{"name": {}}}}})",
                        std::exchange(separator, ",\n"), process(device), json_string(device));
  }
  for (const Event& event : events_) {
    const Total& total = summary_.totals[event.total];
    text += fmt::format(
        R"({}{{"ph": "X", "name": {}, "pid": {}, "tid": {}, "ts": {:.3f}, "dur": {:.3f}, "args": {{"node": "%{} {}"}}}})",
        separator, json_string(total.kernel), process(total.device),
        10000 * process(total.device) + event.track, static_cast<double>(event.begin) / 1000,
        static_cast<double>(event.end - event.begin) / 1000, event.node, event.op);
    if (text.size() > 1 << 20) file.write(std::exchange(text, {}));
  }
  file.write(text + "\n]}\n");
  file.commit();
}

}  // namespace quern
