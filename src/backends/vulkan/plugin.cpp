// Vulkan's physical devices as quern's.
#include <algorithm>

#include "backends/shaders/program.h"
#include "backends/vulkan/cache_file.h"
#include "backends/vulkan/driver.h"

namespace quern::vulkan {
namespace {

using shaders::Tier;

class Device final : public kit::Device {
 public:
  Device(Adapter adapter, const Path& cache_folder)
      : gpu_(std::move(adapter)),
        file_(cache_folder, gpu_.adapter),
        saved_(file_.read({[&](std::string_view message) { warning_ = message; }})),
        pipelines_(gpu_, saved_.pipelines),
        driver_(gpu_, pipelines_),
        trials_(kernels_, abilities(), driver_, saved_.verdicts) {
    add_kernels(kernels_, abilities());
  }

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  // Runs build pipelines too. If saving those fails, there is nobody to tell, and only time is lost.
  ~Device() override { save(); }

  const kit::KernelTable& kernels() const override { return kernels_; }
  std::optional<int64_t> free_memory() const override { return gpu_.free_bytes(); }

  std::string refusal(const ir::Graph& graph, ir::Id node, const kit::Switches& switches) const override {
    return shaders::refusal(graph, node, switches, abilities());
  }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                        const Reporter& reporter) const override {
    const std::string advice =
        file_.path.empty() ? "a newer driver may mend it"
                           : fmt::format("a newer driver may mend it, and removing {} repeats the test",
                                         to_utf8(file_.path));
    shaders::Lowered lowered = trials_.lower_proven(graph, switches, reporter, advice);
    std::vector<std::string> warnings;
    {
      const std::lock_guard lock(mutex_);
      warnings.push_back(std::exchange(warning_, ""));
      if (trials_.verdicts() != saved_.verdicts) warnings.push_back(save());
    }
    for (const std::string& warning : warnings) {
      if (!warning.empty()) reporter.warn(warning);
    }
    return make_program(driver_, graph, std::move(lowered), abilities());
  }

 private:
  const shaders::Abilities& abilities() const { return gpu_.adapter.abilities; }

  // Gives a warning if it fails, and does not try again.
  std::string save() const noexcept {
    try {
      Cached now = {trials_.verdicts(), pipelines_.cache_bytes()};
      if (!can_save_ || (now.verdicts == saved_.verdicts &&
                         (now.verdicts.empty() || now.pipelines.size() == saved_.pipelines.size())))
        return "";
      saved_ = std::move(now);
      file_.write(saved_);
      return "";
    } catch (...) {
      can_save_ = false;
      return fmt::format(
          "kernels will be built and tested again at each start: {}; set QUERN_CACHE to a folder that can be "
          "written",
          current_error().what());
    }
  }

  Gpu gpu_;
  CacheFile file_;
  mutable std::mutex mutex_;     // for the next three
  mutable std::string warning_;  // from opening, which has nobody to tell
  mutable bool can_save_ = true;
  mutable Cached saved_;
  mutable Pipelines pipelines_;
  mutable Driver driver_;
  kit::KernelTable kernels_;
  mutable shaders::Trials trials_;
};

std::vector<kit::DeviceEntry> devices() {
  const auto api = std::make_shared<const Api>();
  std::vector<Adapter> adapters;
  std::string obstacles;
  // The loader calls it a failure when it has drivers and they have no devices.
  const auto list = [&](uint32_t* count, VkPhysicalDevice* items) {
    const VkResult result = api->vkEnumeratePhysicalDevices(api->instance, count, items);
    result == VK_ERROR_INITIALIZATION_FAILED ? void(*count = 0) : check(result, "listing devices");
  };
  for (VkPhysicalDevice physical : listed<VkPhysicalDevice>(list)) {
    Adapter adapter(api, physical, Tier::matrix);
    if (adapter.obstacle().empty()) {
      adapters.push_back(std::move(adapter));
    } else {
      obstacles += fmt::format("; {}: {}", adapter.properties.deviceName, adapter.obstacle());
    }
  }
  if (adapters.empty()) fail(Code::not_found, "there is no Vulkan device to use{}", obstacles);
  std::ranges::stable_sort(adapters, std::greater(), [](const Adapter& adapter) {
    return std::pair(adapter.is_discrete(), adapter.is_strong());
  });
  std::vector<kit::DeviceEntry> entries;
  for (const Adapter& adapter : adapters) {
    const auto open = [api, physical = adapter.physical](const kit::Options& options) {
      return std::make_unique<Device>(
          Adapter(api, physical,
                  shaders::highest_tier(kit::option(options, "vulkan_tier"), "QUERN_VULKAN_TIER")),
          path_from_utf8(kit::option(options, "cache_folder")));
    };
    entries.push_back({fmt::format("vulkan:{}", entries.size()), adapter.properties.deviceName,
                       std::string(shaders::tier_names[static_cast<size_t>(adapter.abilities.tier())]),
                       adapter.is_strong() ? QUERN_RANK_GPU : QUERN_RANK_BY_NAME_ONLY, open});
  }
  return entries;
}

}  // namespace
}  // namespace quern::vulkan

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::vulkan::devices};
  static const quern_plugin table = plugin_table(backend);
  return &table;
}
