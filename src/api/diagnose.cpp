#include <quern/diagnose.h>

#include "api/boundary.h"
#include "api/handles.h"
#include "api/task.h"
#include "base/json_string.h"
#include "runtime/plan.h"
#include "runtime/profile.h"

using namespace quern;
using namespace quern::api;

quern_status quern_plan(const quern_runtime* runtime, const quern_source* source, const char* device,
                        const quern_context_options* context, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    const auto given = read_struct(context, "context");
    const Reporter reporter = reporter_from(given.reporter);
    const TensorSource& tensors = *required(source, "source")->tensors();
    Workload workload = workload_of(
        tensors, {given.context_tokens, given.batch_tokens, given.sequences, given.threads}, reporter);
    const Program program(required(runtime, "runtime")->registry.open(or_empty(device)),
                          std::move(workload.graph), reporter);
    result = hand_over(describe_plan(program, tensors, workload.bounds, given.threads));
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
