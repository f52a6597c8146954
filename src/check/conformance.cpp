#include "check/conformance.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/resources.h"
#include "check/case_file.h"
#include "check/judge.h"
#include "check/suite.h"
#include "check/timing.h"

namespace quern {
namespace {

using Json = nlohmann::ordered_json;
using Outcome = Judgement::Outcome;

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json entry_for(const Target& target) {
  return {{"name", target.info().name},
          {"description", target.info().description},
          {"variant", target.info().variant}};
}

void keep_formats(std::vector<Recipe>& recipes, const std::string& list) {
  std::set<std::string_view> known;
  for (const Recipe& recipe : recipes) {
    if (recipe.format != nullptr) known.insert(recipe.format->name);
  }
  std::set<std::string_view> wanted;
  for (const std::string_view name : split_list(list, ',')) {
    const auto found = known.find(ascii_upper(name));
    if (found == known.end())
      fail(Code::invalid_argument, "there are no cases for the format {}; there are for {}", name,
           fmt::join(known, ", "));
    wanted.insert(*found);
  }
  std::erase_if(recipes, [&](const Recipe& recipe) {
    return recipe.format != nullptr && !wanted.contains(recipe.format->name);
  });
}

std::vector<Recipe> chosen_recipes(const CheckOptions& options, bool timed) {
  const std::string& op = options.op;
  std::vector<Recipe> recipes = all_recipes();
  std::erase_if(recipes, [&](const Recipe& recipe) { return (recipe.use == Recipe::Use::timed) != timed; });
  if (!options.formats.empty()) keep_formats(recipes, options.formats);
  std::set<std::string> ops;
  for (const Recipe& recipe : recipes) ops.insert(recipe.op.substr(0, recipe.op.find('.')));
  std::erase_if(recipes, [&](const Recipe& recipe) {
    return !op.empty() && !names_start_of(op, recipe.op) && !recipe.op.ends_with("." + op);
  });
  if (recipes.empty())
    fail(Code::invalid_argument, "there are no cases for the op {}; there are for {}", op,
         fmt::join(ops, ", "));
  return recipes;
}

struct Tally {
  int passed = 0;
  int failed = 0;
  int skipped = 0;
  int expanded = 0;  // of those that passed
  double error = 0;  // the largest of those

  void add(const Judgement& judgement) {
    ++(judgement.outcome == Outcome::passed   ? passed
       : judgement.outcome == Outcome::failed ? failed
                                              : skipped);
    if (judgement.outcome != Outcome::passed) return;
    expanded += judgement.expanded ? 1 : 0;
    error = std::max(error, judgement.error);
  }

  Json after(Json json) const {
    json.update({{"passed", passed}, {"failed", failed}, {"skipped", skipped}});
    return json;
  }
};

// In the order of their first use.
class Tallies {
 public:
  Tally& operator[](std::string_view name) {
    const auto found = std::ranges::find(rows_, name, &Row::first);
    return (found != rows_.end() ? *found : rows_.emplace_back(name, Tally())).second;
  }

  Json json() const {
    Json list = Json::array();
    for (const auto& [name, tally] : rows_) {
      list.push_back(tally.after({{"name", name}}));
      list.back().update({{"expanded", tally.expanded}, {"largest_error", tally.error}});
    }
    return list;
  }

 private:
  using Row = std::pair<std::string, Tally>;
  std::vector<Row> rows_;
};

struct DeviceReport {
  void add(const std::string& op, const std::string& name, const Format* format, const Judgement& judgement) {
    total.add(judgement);
    ops[op].add(judgement);
    if (format != nullptr) formats[format->name].add(judgement);
    ran.insert(judgement.kernels.begin(), judgement.kernels.end());
    if (judgement.outcome == Outcome::skipped) {
      ++skips[judgement.reason];
      skipped_ops.insert(op);
    }
    if (judgement.outcome == Outcome::failed)
      failures.push_back({{"op", op}, {"case", name}, {"reason", judgement.reason}});
  }

  // A row that never ran has not been shown right. Only rows for these ops could have run.
  void add_unused_rows(const Target& target, std::span<const Recipe> recipes, const CheckOptions& options) {
    const Device& device = target.devices[0];
    // Ops for which the user's own settings may have put a row out of reach.
    std::set<std::string_view> restricted;
    for (size_t row = 0; row < device.kernels().size(); ++row) {
      if (device.switched_off()[row] != 0) restricted.insert(device.kernels()[row].op);
    }
    if (!restricted.empty()) restricted.insert(skipped_ops.begin(), skipped_ops.end());
    if (target.depthwise == DepthwiseForm::im2col) restricted.insert(ir::DepthwiseConv::name);
    for (size_t row = 0; row < device.kernels().size(); ++row) {
      const quern_plugin_kernel& kernel = device.kernels()[row];
      const auto serves = [&](const Recipe& recipe) { return names_start_of(kernel.op, recipe.op); };
      const bool in_scope = options.op.empty() || std::ranges::any_of(recipes, serves);
      if (ran.contains(kernel.name) || !in_scope) continue;
      const char* excuse = kernel.unavailable;
      if (excuse == nullptr && restricted.contains(kernel.op))
        excuse = "it, or what it needs, is switched off";
      if (excuse == nullptr && !options.formats.empty()) excuse = "the chosen formats do not need it";
      if (excuse == nullptr) {
        ++total.failed;
        failures.push_back(
            {{"op", kernel.op}, {"case", kernel.name}, {"reason", "this row of the kernel table never ran"}});
      } else {
        ++total.skipped;
        ++skips[fmt::format("{} never ran: {}", kernel.name, excuse)];
      }
    }
  }

  Json json(const Target& target) const {
    Json reasons = Json::array();
    for (const auto& [reason, count] : skips) reasons.push_back({{"reason", reason}, {"count", count}});
    Json entry = total.after(entry_for(target));
    entry.update({{"kernels", target.devices[0].kernels().size()},
                  {"kernels_run", ran.size()},
                  {"ops", ops.json()},
                  {"formats", formats.json()},
                  {"failures", failures},
                  {"skips", reasons}});
    return entry;
  }

  Tally total;
  Tallies ops, formats;
  std::set<std::string> ran, skipped_ops;
  std::map<const Format*, std::set<std::string>> followed;
  std::map<std::string, int> skips;
  Json failures = Json::array();
};

}  // namespace

std::string check_results(std::span<const Target> targets, const Target& reference,
                          const CheckOptions& options, const Reporter& reporter) {
  // By default more than one even on one core, since sharing work is part of what is checked.
  const int threads =
      options.threads == 0 ? std::clamp(default_thread_count(), 2, 4) : resolve_thread_count(options.threads);
  std::vector<DeviceReport> reports(targets.size());
  const auto check = [&](const Case& test, const Recipe& recipe) {
    std::optional<std::vector<Outputs>> known;
    const auto expected = [&]() -> const std::vector<Outputs>& {
      return known ? *known : known.emplace(run_case(test, reference, options.threads));
    };
    for (size_t device = 0; device < targets.size(); ++device) {
      Target target = targets[device].alone();
      // A model's step may have had help with what surrounds it, such as a reshape.
      if (options.case_file && target.info().name != reference.info().name)
        target.devices.push_back(reference.devices[0]);
      reports[device].add(recipe.op, recipe.name, recipe.format,
                          judge(test, target, expected, threads, recipe.use == Recipe::Use::thorough,
                                &reports[device].followed[recipe.format]));
    }
  };
  if (options.case_file) {
    const Case test = read_case(*options.case_file);
    check(test, {full_name_of(test.graph[test.graph.outputs()[0]].op), to_utf8(options.case_file->filename()),
                 Recipe::Use::large});
  } else {
    const std::vector<Recipe> recipes = chosen_recipes(options, false);
    for (size_t index = 0; index < recipes.size(); ++index) {
      reporter.progress("checking", index, recipes.size());
      check(recipes[index].make(options.seed), recipes[index]);
    }
    reporter.progress("checking", recipes.size(), recipes.size());
    for (size_t device = 0; device < targets.size(); ++device)
      reports[device].add_unused_rows(targets[device], recipes, options);
  }

  Tally total;
  Json devices = Json::array();
  for (size_t device = 0; device < targets.size(); ++device) {
    total.passed += reports[device].total.passed;
    total.failed += reports[device].total.failed;
    total.skipped += reports[device].total.skipped;
    devices.push_back(reports[device].json(targets[device]));
  }
  Json result = total.after(Json::object());
  result["devices"] = devices;
  return dump(result);
}

std::string check_speed(std::span<const Target> targets, const CheckOptions& options,
                        const Reporter& reporter) {
  const std::vector<Recipe> recipes = chosen_recipes(options, true);
  Json devices = Json::array();
  for (const Target& target : targets) {
    devices.push_back(entry_for(target));
    devices.back().update({{"timings", Json::array()}, {"skips", Json::array()}});
  }
  Tally total;
  for (size_t index = 0; index < recipes.size(); ++index) {
    reporter.progress("timing", index, recipes.size());
    const Recipe& recipe = recipes[index];
    const Case test = recipe.make(options.seed);
    for (size_t device = 0; device < targets.size(); ++device) {
      try {
        const Timing timing = time_case(test, targets[device].alone(), options.threads);
        Json kernels = Json::array();
        for (const auto& [name, share] : timing.kernels)
          kernels.push_back({{"name", name}, {"seconds", share * timing.seconds}});
        devices[device]["timings"].push_back({{"op", recipe.op},
                                              {"case", recipe.name},
                                              {"seconds", timing.seconds},
                                              {"gb_per_second", timing.bytes / timing.seconds / 1e9},
                                              {"gflop_per_second", timing.operations / timing.seconds / 1e9},
                                              {"kernels", kernels}});
        ++total.passed;
      } catch (const Unplaceable& error) {
        devices[device]["skips"].push_back(
            {{"reason", fmt::format("{} {}: {}", recipe.op, recipe.name, error.reason())}, {"count", 1}});
        ++total.skipped;
      }
    }
  }
  reporter.progress("timing", recipes.size(), recipes.size());
  Json result = total.after(Json::object());
  result["devices"] = devices;
  return dump(result);
}

std::string list_kernels(std::span<const Target> targets) {
  constexpr std::array roles = {"kernel", "fusion", "layout"};
  constexpr std::array roundings = {"nothing", "the cache to F16", "operands to F16", "its input to 8 bits"};
  Json devices = Json::array();
  for (const Target& target : targets) {
    Json rows = Json::array();
    for (const quern_plugin_kernel& kernel : target.devices[0].kernels()) {
      rows.push_back({{"name", kernel.name},
                      {"op", kernel.op},
                      {"role", roles.at(kernel.role)},
                      {"rounds", roundings.at(kernel.rounds)},
                      {"unavailable", kernel.unavailable != nullptr ? Json(kernel.unavailable) : Json()}});
    }
    devices.push_back(entry_for(target));
    devices.back()["kernels"] = rows;
  }
  return dump({{"devices", devices}});
}

}  // namespace quern
