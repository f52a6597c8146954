// `inspect` and `devices`: the library's JSON, as it is or laid out for reading.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/library.h"
#include "cli/table.h"

namespace quern::cli {
namespace {

using nlohmann::json;

std::string abridged_scalar(const json& value) {
  constexpr size_t longest = 60;
  if (!value.is_string()) return value.dump();
  const auto& text = value.get_ref<const std::string&>();
  if (text.size() <= longest) return value.dump();
  return fmt::format("{}... ({} bytes)",
                     json(text.substr(0, longest)).dump(-1, ' ', false, json::error_handler_t::ignore),
                     with_commas(text.size()));
}

std::string abridged(const json& value) {
  constexpr size_t most_items = 6;
  if (!value.is_array()) return abridged_scalar(value);
  Row items;
  for (size_t index = 0; index < std::min(value.size(), most_items); ++index) {
    items.push_back(abridged_scalar(value[index]));
  }
  if (value.size() <= most_items) return fmt::format("[{}]", fmt::join(items, ", "));
  return fmt::format("[{}, ...] ({} items)", fmt::join(items, ", "), with_commas(value.size()));
}

void print_tensors(const json& tensors, Console& console) {
  std::vector<Row> rows;
  std::map<std::string, size_t> types;
  double parameters = 0;
  double bytes = 0;
  for (const json& tensor : tensors) {
    const auto shape = tensor.at("shape").get<std::vector<int64_t>>();
    double elements = 1;
    for (const int64_t size : shape) elements *= static_cast<double>(size);
    parameters += elements;
    bytes += tensor.at("bytes").get<double>();
    ++types[plain(tensor.at("type"))];
    rows.push_back({plain(tensor.at("name")), plain(tensor.at("type")),
                    fmt::format("[{}]", fmt::join(shape, ", ")),
                    with_commas(tensor.at("bytes").get<uint64_t>()) + " bytes"});
  }
  console.output(table("Tensors", rows));
  if (rows.empty()) return;
  Row counts;
  for (const auto& [type, count] : types) counts.push_back(fmt::format("{} {}", count, type));
  console.print("Total: {} tensors ({}), {} parameters, {}\n", rows.size(), fmt::join(counts, ", "),
                parameter_count(parameters), byte_size(bytes));
}

}  // namespace

void inspect_command(const Arguments& arguments, Console& console) {
  const auto text = make<Returned<char>>(quern_source_describe, open_source(arguments, console).get());
  if (arguments.json) return console.print("{}\n", text.get());
  const json source = json::parse(text.get());
  std::vector<Row> rows;
  for (const auto& [key, value] : source.at("metadata").items())
    rows.push_back({plain(key), abridged(value)});
  console.output(table("Metadata", rows));
  print_tensors(source.at("tensors"), console);
}

void devices_command(const Arguments& arguments, Console& console) {
  const auto text = make<Returned<char>>(quern_runtime_describe, create_runtime(arguments, console).get());
  if (arguments.json) return console.print("{}\n", text.get());
  const json runtime = json::parse(text.get());
  std::vector<Row> rows;
  for (const json& device : runtime.at("devices")) {
    std::string description = plain(device.at("description"));
    if (device.contains("free_bytes"))
      description += fmt::format(", {} free", byte_size(device["free_bytes"]));
    if (device.contains("error")) description += ": " + plain(device["error"]);
    rows.push_back({plain(device.at("name")), plain(device.at("variant")), description});
  }
  console.output(table("Devices", rows));
  rows.clear();
  for (const json& plugin : runtime.at("plugins")) {
    rows.push_back({plain(plugin.at("path")), plugin.at("loaded").get<bool>() ? "loaded" : "not loaded",
                    plain(plugin.at("reason"))});
  }
  console.output(table("Plugins", rows));
}

}  // namespace quern::cli
