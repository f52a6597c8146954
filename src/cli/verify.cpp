#include <fmt/format.h>
#include <quern/diagnose.h>

#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "cli/commands.h"
#include "cli/library.h"
#include "cli/table.h"

namespace quern::cli {
namespace {

using nlohmann::json;

std::string joined(const json& list, std::string_view separator = ", ") {
  Row items;
  for (const json& item : list) items.push_back(item.is_string() ? plain(item) : item.dump());
  return fmt::format("{}", fmt::join(items, separator));
}

std::string case_line(const json& file) {
  const char* contents = file["holds_weights"] == true       ? "it holds some of the model's weights"
                         : file["holds_activations"] == true ? "it holds activations, but no weights"
                                                             : "it holds none of the model's numbers";
  return fmt::format("{} ({}; {}{})", plain(file["path"]), byte_size(file["bytes"]), contents,
                     file["reproduces"] == true ? "" : "; by itself, this step was right");
}

std::string describe(const json& found) {
  std::vector<Row> rows = {{"node", plain(found["node"])}};
  if (found.contains("kernels")) {
    rows.push_back({"kernels", joined(found["kernels"])});
    if (!found["related_kernels"].empty()) rows.push_back({"related", joined(found["related_kernels"])});
    rows.push_back({"ops", joined(found.value("ops", json::array()))});
    for (const json& operand : found.value("operands", json::array())) {
      rows.push_back({"reads", fmt::format("{}: {} [{}]", plain(operand["name"]), plain(operand["type"]),
                                           joined(operand["shape"]))});
    }
  }
  rows.push_back({"makes", fmt::format("[{}], for {}", joined(found["shape"]), plain(found["run"]))});
  rows.push_back({"error", plain(found["summary"])});
  if (found.contains("case")) rows.push_back({"case", case_line(found["case"])});
  return table(found.contains("kernels") ? "The first diverging node"
                                         : "Each step is right, but not the model run whole",
               rows);
}

}  // namespace

void verify_command(const Arguments& arguments, Console& console) {
  if (arguments.cpu_experts)
    console.note("warning: verify checks the experts on the device too, so --cpu-experts has no effect");
  const CheckedModel checked = check_model(arguments, console);
  const std::string case_file = arguments.output.empty() ? "quern-case.gguf" : arguments.output;
  const quern_verify_options options{.size = sizeof options,
                                     .reporter = console.reporter(),
                                     .device = arguments.device.c_str(),
                                     .against = arguments.check.against.c_str(),
                                     .case_file = case_file.c_str(),
                                     .context_tokens = arguments.context_tokens,
                                     .batch_tokens = arguments.batch_tokens,
                                     .threads = arguments.threads,
                                     .gpu_layers = arguments.gpu_layers,
                                     .gpu_memory = arguments.gpu_memory,
                                     .cache_type = arguments.cache_type.c_str()};
  const auto text = make<Returned<char>>(quern_verify, checked.runtime.get(), checked.source.get(), &options);
  const json report = json::parse(text.get());
  const json& found = report["divergence"];
  const std::string device = plain(report["device"]);
  if (arguments.json) {
    console.print("{}\n", text.get());
  } else if (found.is_null()) {
    console.print(
        "{} agrees with {} on the {} values that it makes, in each of: {}.\nThe largest error is {:.2g}.\n",
        device, plain(report["against"]), report["values"].dump(), joined(report["runs"], "; "),
        report["largest_error"].get<double>());
    if (report["moved_values"] != 0)
      console.print("{} more fall back to other devices.\n", report["moved_values"].dump());
  } else {
    console.output(describe(found));
  }
  if (found.is_null()) return;
  fail(Code::device, "{} diverges from {}: {}", device, plain(report["against"]),
       found.contains("kernels")
           ? fmt::format(
                 "switch one of those kernels off with --disable NAME; `quern check --case {}` replays it",
                 case_file)
           : "its memory plan or the order of its steps is at fault; use another device");
}

}  // namespace quern::cli
