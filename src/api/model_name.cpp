#include "api/model_name.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"
#include "formats/safetensors.h"
#include "hub/hub.h"

namespace quern::api {
namespace {

bool is_on_disk(const Path& path) {
  std::error_code ignored;
  return exists(path, ignored);
}

bool has_file_ending(std::string_view name) {
  constexpr std::array endings = {".gguf", ".safetensors", ".json", ".bin"};
  return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

// A folder goes by the name of its configuration or its weights too, but not by that of other weights in it.
Path model_holding(const Path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) return path;
  Path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (path.filename() == "config.json") return folder;
  if (path.extension() != ".safetensors" && path.filename() != "model.safetensors.index.json") return path;
  return is_one_of(path, safetensors_files(folder)) ? folder : path;
}

// For a name that is not on the disk.
HubName hub_name_of(std::string_view name, std::string_view thing) {
  const std::optional<HubName> hub_name = parse_hub_name(name);
  if (hub_name && !has_file_ending(hub_name->repository)) return *hub_name;
  std::error_code obstacle;  // such as a folder that may not be entered
  if (!exists(path_from_utf8(name), obstacle) && obstacle)
    fail(Code::io, "cannot open {}: {}", name, obstacle.message());
  fail(Code::not_found,
       "cannot find the {} \"{}\": there is no such file or folder; give a GGUF file, a Hugging Face "
       "folder or a hub name, owner/name[:QUANT]",
       thing, name);
}

}  // namespace

bool is_one_of(const Path& file, std::span<const Path> others) {
  std::error_code ignored;
  return std::ranges::any_of(others, [&](const Path& other) { return equivalent(file, other, ignored); });
}

const Mix& mix_named(std::string_view name) {
  const Mix* mix = find_mix(name);
  if (mix == nullptr)
    fail(Code::invalid_argument, "cannot quantise to \"{}\": use one of {}", name, mix_names());
  return *mix;
}

ModelLocation locate_model(std::string_view name, bool needs_weights, const Reporter& reporter) {
  const Path whole = path_from_utf8(name);
  if (is_on_disk(whole)) return {model_holding(whole)};
  if (const size_t colon = name.rfind(':');
      colon != std::string_view::npos && name.find_first_of("/\\", colon) == std::string_view::npos) {
    if (const Path start = path_from_utf8(name.substr(0, colon)); is_on_disk(start)) {
      return {model_holding(start), &mix_named(name.substr(colon + 1))};
    }
  }

  const HubModel fetched = fetch_model(hub_name_of(name, "model"), HubSettings::from_environment(), reporter,
                                       {.weights = needs_weights, .check_quant = mix_named});
  return {fetched.path, fetched.quantise_to.empty() ? nullptr : &mix_named(fetched.quantise_to)};
}

Path locate_adapter(std::string_view name, const Reporter& reporter) {
  if (Path path = path_from_utf8(name); is_on_disk(path)) return path;
  return fetch_model(hub_name_of(name, "adapter"), HubSettings::from_environment(), reporter,
                     {.adapter = true})
      .path;
}

}  // namespace quern::api
