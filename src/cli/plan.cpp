#include <fmt/format.h>
#include <quern/diagnose.h>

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

std::string size_of(const json& bytes) { return fmt::format("{:>11}", byte_size(bytes.get<double>())); }

// Layers repeat a fallback, so those of one op and reason share a line.
std::vector<Row> fallback_rows(const json& plan) {
  std::map<Row, int> counts;
  for (const json& fallback : plan["fallbacks"]) {
    const char* how = fallback["action"] == "moved" ? "moved to" : "as simpler ops on";
    ++counts[{plain(fallback["op"]), fmt::format("{} {}", how, plain(fallback["device"])),
              plain(fallback["reason"])}];
  }
  std::vector<Row> rows;
  rows.reserve(counts.size() + plan["switched_off"].size());
  for (const auto& [row, count] : counts)
    rows.push_back({fmt::format("{} x {}", count, row[0]), row[1], row[2]});
  for (const json& row : plan["switched_off"])
    rows.push_back({plain(row["name"]), "not used on " + plain(row["device"]), plain(row["reason"])});
  return rows;
}

std::string memory_table(const json& plan) {
  std::vector<Row> rows = {{"device", "    weights", "      state", "    scratch", "     mapped"}};
  for (const json& device : plan["devices"]) {
    rows.push_back({plain(device["name"]), size_of(device["weight_bytes"]), size_of(device["state_bytes"]),
                    size_of(device["scratch_bytes"]), size_of(device["mapped_bytes"])});
  }
  Row bounds;
  for (const json& symbol : plan["symbols"])
    bounds.push_back(fmt::format("{} {}", symbol["bound"].dump(), plain(symbol["name"])));
  return table(fmt::format("Memory, for at most {}", fmt::join(bounds, ", ")), rows) +
         fmt::format(
             "  staging between devices: {}\n  total: {} ({} bytes), and {} read in place from files\n",
             byte_size(plan["staging_bytes"]), byte_size(plan["total_bytes"]),
             with_commas(plan["total_bytes"]), byte_size(plan["mapped_bytes"]));
}

}  // namespace

void plan_command(const Arguments& arguments, Console& console) {
  const CheckedModel checked = check_model(arguments, console);
  quern_context_options context = context_options(arguments, console);
  context.sequences = arguments.bench.parallel;
  quern_model_options options = model_options(arguments, console);
  options.context = &context;
  const auto text = make<Returned<char>>(quern_plan, checked.runtime.get(), checked.source.get(), &options);
  if (arguments.json) return console.print("{}\n", text.get());

  const json plan = json::parse(text.get());
  std::vector<Row> weights;
  for (const json& weight : plan["weights"]) {
    weights.push_back({plain(weight["name"]), plain(weight["type"]),
                       fmt::format("{}", fmt::join(weight["shape"].get<std::vector<int64_t>>(), " x ")),
                       plain(weight["device"]),
                       plain(weight["layout"]) + (weight["mapped"] == true ? ", mapped" : ""),
                       size_of(weight["bytes"])});
  }
  std::vector<Row> kernels;
  for (const json& kernel : plan["kernels"])
    kernels.push_back({plain(kernel["name"]), plain(kernel["device"]), "x " + kernel["steps"].dump()});
  console.output(table("Weights", weights) + table("Kernels, fusions and layouts", kernels));
  if (const json& forms = plan["depthwise"]; forms["direct"] != 0 || forms["im2col"] != 0) {
    console.print("Depthwise convolutions: {} direct, {} im2col\n", forms["direct"].dump(),
                  forms["im2col"].dump());
  }
  Row shares;
  for (const json& share : plan["split"])
    shares.push_back(fmt::format("{} on {}", share["layers"].dump(), plain(share["device"])));
  if (!shares.empty()) console.print("Layers, first to last: {}\n", fmt::join(shares, ", "));
  console.output(table("Fallbacks", fallback_rows(plan)) + memory_table(plan));
}

}  // namespace quern::cli
