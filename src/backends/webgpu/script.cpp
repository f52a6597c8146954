#include "backends/webgpu/script.h"

#include <algorithm>
#include <map>

#include "backends/webgpu/wgsl.h"

namespace quern::webgpu {
namespace {

template <class T>
size_t number_of(const T& item, std::map<T, size_t>& numbers, std::vector<T>& items) {
  const auto [entry, is_new] = numbers.try_emplace(item, items.size());
  if (is_new) items.push_back(item);
  return entry->second;
}

}  // namespace

Script::Script(const shaders::Commands& commands, std::span<const shaders::Block* const> blocks, bool timed) {
  std::map<shaders::Kernel, size_t> kernel_numbers;
  std::map<decltype(bind_groups)::value_type, size_t> group_numbers;
  std::vector<std::vector<uint32_t>> places;  // of each kernel
  for (const auto& command : commands.list) {
    if (const auto* launch = std::get_if<shaders::Dispatch>(&command)) {
      const size_t kernel = number_of(launch->kernel, kernel_numbers, kernels);
      if (kernel == places.size()) places.push_back(job_places(launch->kernel.shader));
      const size_t first = jobs.size();
      jobs.resize(first + job_bytes / 4);
      for (size_t word = 0; const uint32_t place : places[kernel])
        jobs.at(first + place) = launch->pushed.at(word++);
      actions.emplace_back(Dispatch{kernel, number_of(launch->bindings, group_numbers, bind_groups),
                                    static_cast<uint32_t>(4 * first), launch->groups});
    } else if (const auto* copy = std::get_if<shaders::Copy>(&command)) {
      actions.emplace_back(*copy);
      if (blocks[copy->to.block]->is_readable)
        results = {copy->to.block, 0, std::max(results.bytes, copy->to.offset + copy->to.bytes)};
    } else if (std::holds_alternative<shaders::Submit>(command)) {
      actions.emplace_back(shaders::Submit());
    } else if (const auto* end = std::get_if<shaders::StepEnd>(&command); end != nullptr && timed) {
      actions.emplace_back(*end);
      events.push_back({end->step, end->row});
    }
  }
}

}  // namespace quern::webgpu
