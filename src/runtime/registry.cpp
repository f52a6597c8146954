#include "runtime/registry.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/processor.h"

namespace quern {
namespace {

constexpr std::string_view plugin_prefix = "quern-";
constexpr std::string_view cpu_prefix = "quern-cpu-";

std::string name_of(const Path& plugin) { return to_utf8(plugin.stem()).substr(plugin_prefix.size()); }

bool is_transport(std::string_view name) { return name == "remote" || name == "mpi"; }

// In the order of the search path, then by name.
std::vector<Path> plugin_files(std::span<const Path> folders, const Reporter& reporter) {
  std::vector<Path> files;
  for (const Path& folder : folders) {
    std::error_code error;
    const auto first = std::ssize(files);
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
      const std::string name = to_utf8(entry.path().filename());
      if (name.starts_with(plugin_prefix) && name.ends_with(shared_library_extension)) {
        files.push_back(entry.path());
      }
    }
    if (error)
      reporter.warn(fmt::format("cannot list the plugins in {}: {}", to_utf8(folder), error.message()));
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

std::shared_ptr<const Plugin> open_plugin(const Path& file, const RuntimeOptions& options) {
  const bool is_linked = options.linked_plugins.contains(file);
  auto plugin = std::make_shared<Plugin>(Plugin{is_linked ? SharedLibrary() : SharedLibrary(file)});
  const auto entry =
      is_linked
          ? options.linked_plugins.at(file)
          : reinterpret_cast<decltype(&quern_plugin_entry)>(plugin->library.symbol(QUERN_PLUGIN_ENTRY_NAME));
  if (entry == nullptr) fail(Code::device, "it is not a quern plugin: it lacks {}", QUERN_PLUGIN_ENTRY_NAME);
  plugin->table = entry(QUERN_PLUGIN_ABI_VERSION);
  const uint32_t version = plugin->table == nullptr ? 0 : plugin->table->abi_version;
  if (version != QUERN_PLUGIN_ABI_VERSION) {
    fail(Code::device, "it has plugin ABI version {} and this quern needs {}: install matching builds",
         version, QUERN_PLUGIN_ABI_VERSION);
  }
  const quern_plugin& table = *plugin->table;
  if (table.list_devices == nullptr || table.list_kernels == nullptr || table.compile == nullptr ||
      table.free_program == nullptr || table.instantiate == nullptr || table.free_instance == nullptr ||
      table.submit == nullptr) {
    fail(Code::device, "its table lacks an entry that every plugin must have: see quern/plugin.h");
  }
  return plugin;
}

std::vector<DeviceInfo> devices_of(const std::shared_ptr<const Plugin>& plugin) {
  std::vector<DeviceInfo> devices;
  const quern_plugin_on_device note = [](void* user, const quern_plugin_device_info* device) {
    static_cast<std::vector<DeviceInfo>*>(user)->push_back(
        {device->name, device->description, device->variant, device->rank});
  };
  plugin->call(&quern_plugin::list_devices, plugin->table->backend, note, &devices);
  for (uint32_t index = 0; index < devices.size(); ++index) {
    devices[index].plugin = plugin;
    devices[index].index = index;
  }
  return devices;
}

Device opened(const DeviceInfo& device, const RuntimeOptions& runtime) {
  const std::string cache_folder = to_utf8(runtime.cache_folder);
  const std::array options = {quern_plugin_option{"cpu_repack", runtime.cpu_repack ? "1" : "0"},
                              quern_plugin_option{"vulkan_tier", runtime.vulkan_tier.c_str()},
                              quern_plugin_option{"webgpu_tier", runtime.webgpu_tier.c_str()},
                              quern_plugin_option{"cache_folder", cache_folder.c_str()}};
  return {device, options};
}

// Empty for a user who has no home.
Path cache_folder_from_environment() {
  if (const auto own = environment_variable("QUERN_CACHE")) return path_from_utf8(*own);
  if (const auto caches = environment_variable("XDG_CACHE_HOME")) return path_from_utf8(*caches) / "quern";
  const std::string caches = caches_folder();
  return caches.empty() ? Path() : path_from_utf8(caches) / "quern";
}

}  // namespace

std::vector<Path> split_search_path(std::string_view list) {
  std::vector<Path> folders;
  for (const std::string_view folder : split_list(list, search_path_separator))
    folders.push_back(path_from_utf8(folder));
  return folders;
}

DepthwiseForm depthwise_form_named(std::string_view name) {
  if (name.empty()) return DepthwiseForm::best;
  if (name == "direct") return DepthwiseForm::direct;
  if (name == "im2col") return DepthwiseForm::im2col;
  fail(Code::invalid_argument, "the depthwise form (QUERN_DWCONV) is \"{}\": set it to direct or im2col",
       name);
}

RuntimeOptions RuntimeOptions::from_environment() {
  const auto is_on = [](const char* name, const char* usual) {
    const std::string value = environment_variable(name).value_or(usual);
    if (value != "0" && value != "1")
      fail(Code::invalid_argument, "{} is \"{}\": set it to 0 or 1", name, value);
    return value == "1";
  };
  return {split_search_path(environment_variable("QUERN_BACKEND_PATH").value_or("")),
          environment_variable("QUERN_CPU_VARIANT").value_or(""),
          is_on("QUERN_CPU_REPACK", "1"),
          environment_variable("QUERN_DISABLE").value_or(""),
          depthwise_form_named(environment_variable("QUERN_DWCONV").value_or("")),
          nullptr,
          environment_variable("QUERN_VULKAN_TIER").value_or(""),
          environment_variable("QUERN_WEBGPU_TIER").value_or(""),
          quern::linked_plugins(),
          cache_folder_from_environment(),
          environment_variable("QUERN_REMOTE_TOKEN").value_or(""),
          environment_variable("QUERN_REMOTE_CA").value_or(""),
          is_on("QUERN_REMOTE_INSECURE", "0")};
}

Registry::Registry(RuntimeOptions options, const Reporter& reporter, std::string_view wanted)
    : options_(std::move(options)) {
  for (const auto& [name, entry] : options_.linked_plugins) load(name, "it is part of the program", reporter);
  if (!options_.linked_plugins.empty())
    options_.backend_path.clear();
  else if (options_.backend_path.empty())
    options_.backend_path = {own_folder() / "quern"};
  std::vector<Path> cpu_files;
  for (const Path& file : plugin_files(options_.backend_path, reporter)) {
    const std::string name = name_of(file);
    if (to_utf8(file.filename()).starts_with(cpu_prefix)) {
      cpu_files.push_back(file);
    } else if (is_transport(name)) {
      plugins_.push_back({file, false, "it loads when other machines are wanted"});
    } else if ((name == "vulkan" || name == "webgpu") && name != wanted && wanted != every_plugin &&
               std::ranges::any_of(devices_, &DeviceInfo::is_gpu)) {
      waiting_.insert(name);
    } else {
      load(file, "its ABI version matches", reporter);
    }
  }
  load_cpu_variant(std::move(cpu_files), reporter);
  std::ranges::stable_sort(devices_, std::greater(), &DeviceInfo::rank);
}

const Registry& Registry::with(std::string_view plugin) const {
  if (plugin == every_plugin ? waiting_.empty() : !waiting_.contains(plugin)) return *this;
  const std::lock_guard lock(mutex_);
  auto& fuller = fuller_[std::string(plugin)];
  if (!fuller) fuller.reset(new Registry(options_, {}, plugin));
  return *fuller;
}

// Decided from names alone: merely loading a library can run instructions that this processor lacks.
void Registry::load_cpu_variant(std::vector<Path> files, const Reporter& reporter) {
  const std::string& forced = options_.cpu_variant;
  std::string chosen;
  std::string names;
  const auto variant_of = [](const Path& file) { return to_utf8(file.stem()).substr(cpu_prefix.size()); };
  const bool may_use_amx =
      (forced.empty() || forced == "amx") && std::ranges::find(files, "amx", variant_of) != files.end();
  for (const CpuVariant& variant : cpu_variants(may_use_amx)) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", variant.name);
    const auto is_this_variant = [&](const Path& file) { return variant_of(file) == variant.name; };
    for (const Path& file : files) {
      if (!is_this_variant(file)) continue;
      if (!forced.empty() && forced != variant.name) {
        plugins_.push_back({file, false, fmt::format("the variant {} was asked for", forced)});
      } else if (!variant.obstacle.empty()) {
        plugins_.push_back({file, false, variant.obstacle});
      } else if (!chosen.empty()) {
        plugins_.push_back({file, false, fmt::format("the variant {} is preferred", chosen)});
      } else if (load(file, forced.empty() ? "the best usable variant" : "this variant was asked for",
                      reporter)) {
        chosen = variant.name;
      }
    }
    std::erase_if(files, is_this_variant);
  }
  for (const Path& file : files)
    plugins_.push_back({file, false, "this quern does not know that CPU variant"});
  if (chosen.empty() && !forced.empty()) {
    reporter.warn(fmt::format("the CPU variant {} was asked for and cannot be used; the variants are {}",
                              forced, names));
  }
}

bool Registry::load(const Path& file, std::string reason, const Reporter& reporter) {
  std::shared_ptr<const Plugin> plugin;
  try {
    plugin = open_plugin(file, options_);
    std::vector<DeviceInfo> devices = devices_of(plugin);
    for (DeviceInfo& device : devices) {
      // A plugin hears of options only when a device is opened.
      for (const auto& [prefix, tier] :
           {std::pair("vulkan:", options_.vulkan_tier), {"webgpu:", options_.webgpu_tier}}) {
        if (device.name.starts_with(prefix) && !tier.empty()) device.variant += ", capped at " + tier;
      }
      if (std::ranges::count(devices_, device.name, &DeviceInfo::name) == 0) continue;
      plugins_.push_back({file, false, fmt::format("an earlier plugin offers the device {}", device.name)});
      return false;
    }
    devices_.insert(devices_.end(), devices.begin(), devices.end());
    plugins_.push_back({file, true, std::move(reason)});
    return true;
  } catch (const Error& error) {
    plugins_.push_back({file, false, error.what()});
    const bool has_no_devices = plugin && error.code() == Code::not_found;
    if (!has_no_devices)
      reporter.warn(fmt::format("the plugin {} did not load: {}", to_utf8(file), error.what()));
    return false;
  }
}

// Empty if there is none.
std::string_view Registry::best_name(const GpuOptions& gpu) const {
  for (const DeviceInfo& device : devices_) {
    if (device.rank > QUERN_RANK_BY_NAME_ONLY && (!device.is_gpu() || gpu.layers != 0)) return device.name;
  }
  return "";
}

void Registry::add_spare_gpus(Target& target) const {
  for (const DeviceInfo& info : devices_) {
    if (!info.is_gpu() || info.plugin != target.info().plugin || info.name == target.info().name) continue;
    target.spare_gpus.emplace_back([info, options = options_] {
      Device device = opened(info, options);
      for (const std::string_view name : split_list(options.disable, ',')) device.switch_off(name);
      return device;
    });
  }
}

Target Registry::open(std::string_view names, const GpuOptions& gpu) const {
  Target target = {.depthwise = options_.depthwise, .profile = options_.profile, .gpu = gpu};
  const auto add = [&](std::string_view name) {
    const auto is_named = [&](const Device& device) {
      return device.info().name == name || device.info().name == std::string(name) + ":0";
    };
    if (std::ranges::none_of(target.devices, is_named)) target.devices.push_back(open_device(name));
  };
  for (const std::string_view name : split_list(names, ',')) {
    const size_t known = target.devices.size();
    add(name);
    // A worker's name alone stands for all of its devices.
    if (target.devices.size() == known || name.find('/') != std::string_view::npos) continue;
    for (int index = 1; index < target.devices[known].info().offered; ++index)
      add(fmt::format("{}/{}", name, index));
  }
  if (target.devices.empty()) {
    add(best_name(gpu));
    add_spare_gpus(target);
  }
  target.named = target.devices.size();
  for (const std::string_view name : split_list(options_.disable, ',')) {
    bool found = false;
    for (Device& device : target.devices) found |= device.switch_off(name);
    if (found) continue;
    fail(Code::invalid_argument,
         "cannot switch off {}: device {} has no such kernel; `quern check --list` lists them", name,
         target.info().name);
  }
  for (const DeviceInfo& device : devices_) {
    if (device.rank == QUERN_RANK_CPU || device.name == reference_device) add(device.name);
  }
  return target;
}

void Registry::check(std::string_view names) const {
  const Target target = open(names);
  const std::lock_guard lock(mutex_);
  for (const Device& device : target.devices) {
    if (device.has_own_memory() && !device.info().is_remote && options_.disable.empty())
      checked_gpus_.emplace(device.info().name, device);
  }
}

std::shared_ptr<const Plugin> Registry::transport(std::string_view kind) const {
  const bool is_mpi = kind == "mpi";
  const std::string_view way_out = is_mpi ? "install Open MPI, or set QUERN_MPI=0 to run each process alone"
                                          : "install gRPC and a quern that was built with it";
  const auto file =
      std::ranges::find(plugins_, kind, [](const PluginReport& each) { return name_of(each.path); });
  try {
    if (file == plugins_.end()) fail(Code::device, "this quern has none");
    Plugin plugin = *open_plugin(file->path, options_);
    const auto entry =
        reinterpret_cast<decltype(&quern_transport_entry)>(plugin.library.symbol(transport_entry_name));
    plugin.transport = entry != nullptr ? entry() : nullptr;
    if (plugin.transport == nullptr || plugin.transport->abi_version != transport_abi_version)
      fail(Code::device, "it belongs to another build of quern");
    return std::make_shared<const Plugin>(std::move(plugin));
  } catch (const Error& error) {
    fail(Code::device, "cannot use the plugin {}{}: {}; {}", plugin_prefix, kind, error.what(), way_out);
  }
}

Device Registry::open_remote(std::string_view name) const {
  const auto plugin = transport(name.substr(0, name.find(':')));
  const std::array options = {quern_plugin_option{"token", options_.remote_token.c_str()},
                              quern_plugin_option{"ca", options_.remote_ca.c_str()},
                              quern_plugin_option{"insecure", options_.remote_insecure ? "1" : "0"}};
  Connected made = {};
  call_plugin(plugin->transport->connect, std::string(name).c_str(), options.data(), options.size(), &made);
  return {{made.info.name, made.info.description, made.info.variant, made.info.rank, plugin, 0, true,
           made.offered},
          made.device};
}

Device Registry::open_device(std::string_view name) const {
  const std::string_view plugin_name = name.substr(0, name.find(':'));
  if (is_transport(plugin_name)) return open_remote(name);
  for (const DeviceInfo& device : with(plugin_name).devices_) {
    if (name.empty() ? device.rank > QUERN_RANK_BY_NAME_ONLY
                     : device.name == name || device.name == std::string(name) + ":0") {
      std::unique_lock lock(mutex_);
      auto kept = checked_gpus_.extract(device.name);
      lock.unlock();
      return kept ? std::move(kept.mapped()) : opened(device, options_);
    }
  }
  std::string message = name.empty() ? "no device can be used" : fmt::format("there is no device {}", name);
  for (const DeviceInfo& device : devices()) {
    message += (&device == devices().data() ? "; those that can be named are " : ", ") + device.name;
  }
  for (const PluginReport& plugin : name == "cpu" ? std::span<const PluginReport>() : plugins()) {
    if (name_of(plugin.path) == plugin_name && !plugin.loaded)
      message += fmt::format("\n  {}: {}", to_utf8(plugin.path.filename()), plugin.reason);
  }
  if (name.empty() || name == "cpu") {
    for (const Path& folder : options_.backend_path)
      message += "\n  plugins were looked for in " + to_utf8(folder);
    for (const PluginReport& plugin : plugins_) {
      if (!plugin.loaded)
        message += fmt::format("\n  {}: {}", to_utf8(plugin.path.filename()), plugin.reason);
    }
  }
  throw Error(Code::device, message);
}

}  // namespace quern
