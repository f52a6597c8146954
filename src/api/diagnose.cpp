#include <quern/diagnose.h>

#include "api/boundary.h"
#include "api/handles.h"
#include "api/options.h"
#include "api/task.h"
#include "base/json_string.h"
#include "check/conformance.h"
#include "check/verify.h"
#include "runtime/layer_split.h"
#include "runtime/plan.h"
#include "runtime/profile.h"

using namespace quern;
using namespace quern::api;

namespace {

Target plain_target(const Registry& registry, std::string_view name) {
  return {{registry.open_device(name)}};
}

// One for each device to check. A kernel that is switched off need be known to only one of them.
std::vector<Target> targets_to_check(const Registry& registry, std::string names) {
  for (const DeviceInfo& device : names.empty() ? registry.devices() : std::span<const DeviceInfo>()) {
    if (device.name != reference_device) names += device.name + ",";
  }
  const Target all = registry.open(names);
  std::vector<Target> targets;
  for (const Device& device : std::span(all.devices).first(all.named)) {
    targets.push_back({{device}, all.depthwise});
  }
  return targets;
}

std::string verify_workload(const Registry& registry, const Workload& workload, const TensorSource& source,
                            const quern_verify_options& given) {
  const Target device =
      registry.open(or_empty(given.device), gpu_options(given.gpu_layers, given.gpu_memory));
  std::string against(or_empty(given.against));
  for (const DeviceInfo& known : registry.devices()) {
    if (against.empty() && known.rank == QUERN_RANK_CPU && known.name != device.info().name)
      against = known.name;
  }
  Target trusted = plain_target(registry, against.empty() ? reference_device : against);
  if (trusted.info().name != reference_device)
    trusted.devices.push_back(registry.open_device(reference_device));
  const Reporter reporter = reporter_from(given.reporter);
  if (trusted.info().name == device.info().name) {
    reporter.warn(fmt::format("{} is compared with itself, so a kernel that runs on both sides cannot fail",
                              device.info().name));
  }
  VerifyOptions options = {.threads = given.threads};
  if (given.case_file != nullptr) options.case_file = path_from_utf8(given.case_file);
  return verify(workload, source, device, trusted, options, reporter);
}

}  // namespace

quern_status quern_plan(const quern_runtime* runtime, const quern_source* source,
                        const quern_model_options* options, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    const auto given = read_struct(options, "options");
    const ContextOptions context = context_options(read_struct(given.context, "options.context"));
    const Reporter reporter = reporter_from(given.reporter);
    const TensorSource& tensors = *required(source, "source")->tensors();
    Workload workload = workload_of(tensors, context, reporter, model_options(given.cache_type));
    Target target = required(runtime, "runtime")->registry.open(or_empty(given.device), gpu_options(given));
    const auto compile = task_of(tensors) == Task::text ? compile_language_model : compile_to_fit;
    const auto program =
        compile(std::move(target), std::move(workload.graph), workload.bounds, context.threads, reporter);
    result = hand_over(describe_plan(*program, tensors, workload.bounds, context.threads));
  });
}

quern_status quern_profile_create(quern_profile** profile, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(profile, "profile");
    result = new quern_profile{std::make_shared<Profile>()};
  });
}

void quern_profile_free(quern_profile* profile) { delete profile; }

quern_status quern_profile_describe(const quern_profile* profile, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    const Profile::Summary summary = required(profile, "profile")->profile->summary();
    std::string kernels;
    for (const Profile::Total& total : summary.totals) {
      if (total.role != QUERN_ROLE_KERNEL) continue;
      kernels +=
          fmt::format(R"({}{{"device": {}, "name": {}, "calls": {}, "thread_seconds": {}}})",
                      kernels.empty() ? "" : ", ", json_string(total.device), json_string(total.kernel),
                      total.calls, static_cast<double>(total.nanoseconds) / 1e9);
    }
    result = hand_over(fmt::format(R"({{"run_seconds": {}, "untraced_events": {}, "kernels": [{}]}})",
                                   static_cast<double>(summary.run_nanoseconds) / 1e9,
                                   summary.untraced_events, kernels));
  });
}

quern_status quern_profile_write_trace(const quern_profile* profile, const char* path, quern_error** error) {
  return guarded(error, [&] {
    required(profile, "profile")->profile->write_trace(path_from_utf8(required(path, "path")));
  });
}

quern_status quern_check(const quern_runtime* runtime, const quern_check_options* options, char** json,
                         quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    const auto given = read_struct(options, "options");
    const Registry& registry = required(runtime, "runtime")->registry;
    const Reporter reporter = reporter_from(given.reporter);
    const std::vector<Target> targets = targets_to_check(registry, std::string(or_empty(given.devices)));
    CheckOptions settings = {.op = std::string(or_empty(given.op)),
                             .formats = std::string(or_empty(given.formats)),
                             .threads = given.threads,
                             .seed = static_cast<uint32_t>(given.seed)};
    if (given.case_file != nullptr) settings.case_file = path_from_utf8(given.case_file);
    if (given.mode == QUERN_CHECK_RESULTS) {
      result =
          hand_over(check_results(targets, plain_target(registry, reference_device), settings, reporter));
    } else if ((given.mode != QUERN_CHECK_SPEED && given.mode != QUERN_CHECK_LIST) || settings.case_file) {
      fail(Code::invalid_argument,
           "mode is {}: give a quern_check_mode, and for a case file QUERN_CHECK_RESULTS", given.mode);
    } else {
      result = hand_over(given.mode == QUERN_CHECK_SPEED ? check_speed(targets, settings, reporter)
                                                         : list_kernels(targets));
    }
  });
}

quern_status quern_verify(const quern_runtime* runtime, const quern_source* source,
                          const quern_verify_options* options, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    const auto given = read_struct(options, "options");
    const TensorSource& tensors = *required(source, "source")->tensors();
    const Workload workload = workload_of(tensors, {given.context_tokens, given.batch_tokens},
                                          reporter_from(given.reporter), model_options(given.cache_type));
    result = hand_over(verify_workload(required(runtime, "runtime")->registry, workload, tensors, given));
  });
}
