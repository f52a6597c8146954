// Written as text, which keeps a file's order and a float's shortest spelling, and needs no tree for the
// hundreds of thousands of strings in a vocabulary.
#include "api/describe.h"

#include <fmt/format.h>

#include <cmath>
#include <type_traits>
#include <variant>

#include "base/json_string.h"

namespace quern::api {
namespace {

template <class Range, class Spell>
std::string joined(const Range& items, Spell spell) {
  std::string text;
  for (const auto& item : items) {
    if (!text.empty()) text += ", ";
    text += spell(item);
  }
  return text;
}

std::string spelled(const std::string& text) { return json_string(text); }

template <class Number>
  requires std::is_arithmetic_v<Number>
std::string spelled(Number number) {
  return std::isfinite(static_cast<double>(number)) ? fmt::format("{}", number) : "null";
}

template <class T>
std::string spelled(const std::vector<T>& values) {
  return '[' + joined(values, [](const T& value) { return spelled(value); }) + ']';
}

// Only a GPU is worth opening for this.
std::string memory_members(const Registry& registry, const DeviceInfo& info) {
  if (!info.is_gpu()) return "";
  try {
    const std::optional<int64_t> free = registry.open_device(info.name).free_memory();
    return free && *free != INT64_MAX ? fmt::format(R"(, "free_bytes": {})", *free) : "";
  } catch (const Error& error) {
    return R"(, "error": )" + json_string(error.what());
  }
}

}  // namespace

std::string describe(const Registry& registry) {
  const auto device = [&](const DeviceInfo& info) {
    return fmt::format(R"({{"name": {}, "description": {}, "variant": {}{}}})", spelled(info.name),
                       spelled(info.description), spelled(info.variant), memory_members(registry, info));
  };
  const auto plugin = [](const PluginReport& report) {
    return fmt::format(R"({{"path": {}, "loaded": {}, "reason": {}}})", spelled(to_utf8(report.path)),
                       report.loaded, spelled(report.reason));
  };
  return fmt::format(R"({{"devices": [{}], "plugins": [{}]}})", joined(registry.devices(), device),
                     joined(registry.plugins(), plugin));
}

std::string describe(const TensorSource& source) {
  const auto entry = [](const Metadata::Entry& pair) {
    return spelled(pair.first) + ": " +
           std::visit([](const auto& value) { return spelled(value); }, pair.second);
  };
  const auto tensor = [](const TensorInfo& info) {
    return fmt::format(R"({{"name": {}, "type": {}, "shape": {}, "bytes": {}}})", spelled(info.name),
                       spelled(info.type_name), spelled(info.shape), info.bytes());
  };
  return fmt::format(R"({{"metadata": {{{}}}, "tensors": [{}]}})", joined(source.metadata().entries(), entry),
                     joined(source.tensors(), tensor));
}

}  // namespace quern::api
