#include <fmt/format.h>
#include <quern/diagnose.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/library.h"
#include "cli/table.h"

namespace quern::cli {
namespace {

using nlohmann::json;

std::string title_of(const json& device) {
  const std::string variant = plain(device["variant"]);
  return fmt::format("{} ({}{}{})", plain(device["name"]), plain(device["description"]),
                     variant.empty() ? "" : ", ", variant);
}

std::string totals_of(const json& tally) {
  return fmt::format("{} passed, {} failed, {} skipped", tally["passed"].dump(), tally["failed"].dump(),
                     tally["skipped"].dump());
}

std::string skips_of(const json& device) {
  std::vector<Row> rows;
  for (const json& skip : device["skips"]) rows.push_back({skip["count"].dump(), plain(skip["reason"])});
  return rows.empty() ? "" : table("Skipped", rows);
}

std::string results_of(const json& device) {
  std::vector<Row> ops = {{"op", "passed", "failed", "skipped", "largest error"}};
  for (const json& op : device["ops"]) {
    ops.push_back({plain(op["name"]), op["passed"].dump(), op["failed"].dump(), op["skipped"].dump(),
                   op["passed"] == 0 ? "" : fmt::format("{:.1e}", op["largest_error"].get<double>())});
  }
  std::string text = table(title_of(device), ops) + skips_of(device);
  for (const json& failure : device["failures"]) {
    text += fmt::format("FAILED {}, {}: {}\n", plain(failure["op"]), plain(failure["case"]),
                        plain(failure["reason"]));
  }
  return text + fmt::format("{}: {}; {} of {} kernels, fusions and layouts ran\n", plain(device["name"]),
                            totals_of(device), device["kernels_run"].dump(), device["kernels"].dump());
}

std::string timings_of(const json& device) {
  std::vector<Row> rows = {{"op", "case", "       us", "   GB/s", "GFLOP/s", "kernels"}};
  for (const json& timing : device["timings"]) {
    Row kernels;
    for (const json& kernel : timing["kernels"]) {
      kernels.push_back(plain(kernel["name"]));
      if (timing["kernels"].size() > 1)
        kernels.back() += fmt::format(" {:.1f} us", kernel["seconds"].get<double>() * 1e6);
    }
    rows.push_back({plain(timing["op"]), plain(timing["case"]),
                    fmt::format("{:9.1f}", timing["seconds"].get<double>() * 1e6),
                    fmt::format("{:7.1f}", timing["gb_per_second"].get<double>()),
                    fmt::format("{:7.1f}", timing["gflop_per_second"].get<double>()),
                    fmt::format("{}", fmt::join(kernels, ", "))});
  }
  return table(title_of(device), rows) + skips_of(device);
}

std::string kernels_of(const json& device) {
  std::vector<Row> rows = {{"name", "role", "op", "rounds"}};
  for (const json& kernel : device["kernels"]) {
    rows.push_back({plain(kernel["name"]), plain(kernel["role"]), plain(kernel["op"]),
                    kernel["unavailable"].is_null() ? plain(kernel["rounds"])
                                                    : "unavailable: " + plain(kernel["unavailable"])});
  }
  return table(title_of(device), rows);
}

std::string support_of(const json& tally, bool shows_form) {
  if (tally["failed"] != 0) return "**wrong**";
  if (tally["passed"] == 0) return "no";
  if (tally["skipped"] != 0) return "in part";
  if (!shows_form || tally["expanded"] == 0) return "yes";
  return tally["expanded"] == tally["passed"] ? "yes, as simpler ops" : "yes, some as simpler ops";
}

std::string support_table(const json& devices, const std::string& list, const char* heading) {
  std::string text = fmt::format("| {} |", heading);
  std::string rule = "| --- |";
  for (const json& device : devices) {
    text += fmt::format(" {} |", plain(device["name"]));
    rule += " --- |";
  }
  text += "\n" + rule + "\n";
  for (size_t row = 0; row < devices[0][list].size(); ++row) {
    const std::string name = plain(devices[0][list][row]["name"]);
    if (name == "random") continue;
    text += fmt::format("| `{}` |", name);
    for (const json& device : devices)
      text += fmt::format(" {} |", support_of(device[list][row], list == "ops"));
    text += "\n";
  }
  return text;
}

}  // namespace

void check_command(const Arguments& arguments, Console& console) {
  const CheckArguments& check = arguments.check;
  const quern_check_options options{.size = sizeof options,
                                    .reporter = console.reporter(),
                                    .devices = arguments.device.c_str(),
                                    .op = check.op.c_str(),
                                    .case_file = check.case_file ? check.case_file->c_str() : nullptr,
                                    .mode = check.list   ? QUERN_CHECK_LIST
                                            : check.perf ? QUERN_CHECK_SPEED
                                                         : QUERN_CHECK_RESULTS,
                                    .threads = arguments.threads,
                                    .seed = static_cast<uint64_t>(check.seed),
                                    .formats = check.formats.c_str()};
  const auto text = make<Returned<char>>(quern_check, create_runtime(arguments, console).get(), &options);
  const json report = json::parse(text.get());
  if (arguments.json) {
    console.print("{}\n", text.get());
  } else if (check.support) {
    console.print("{}\n{}", support_table(report["devices"], "ops", "Op"),
                  support_table(report["devices"], "formats", "Weight format"));
  } else {
    for (const json& device : report["devices"]) {
      console.output(check.list ? kernels_of(device) : check.perf ? timings_of(device) : results_of(device));
    }
  }
  if (check.list) return;
  if (report["failed"] != 0)
    fail(Code::device, "{}: switch the kernels named off with --disable, or use another device",
         totals_of(report));
  if (report["passed"] == 0) fail(Code::device, "{}: nothing was checked", totals_of(report));
}

}  // namespace quern::cli
