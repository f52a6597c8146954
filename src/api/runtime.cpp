#include "api/boundary.h"
#include "api/describe.h"
#include "api/handles.h"

using namespace quern;
using namespace quern::api;

quern_status quern_runtime_create(const quern_runtime_options* options, quern_runtime** runtime,
                                  quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(runtime, "runtime");
    const auto given = read_struct(options, "options");
    RuntimeOptions settings = RuntimeOptions::from_environment();
    if (given.backend_path != nullptr) settings.backend_path = split_search_path(given.backend_path);
    if (given.cpu_variant != nullptr) settings.cpu_variant = given.cpu_variant;
    if (given.disable != nullptr) settings.disable = given.disable;
    if (given.depthwise != nullptr) settings.depthwise = depthwise_form_named(given.depthwise);
    if (given.profile != nullptr) settings.profile = given.profile->profile;
    if (given.remote_token != nullptr) settings.remote_token = given.remote_token;
    if (given.remote_ca != nullptr) settings.remote_ca = given.remote_ca;
    settings.cpu_repack = read_switch(given.cpu_repack, "cpu_repack").value_or(settings.cpu_repack);
    settings.remote_insecure =
        read_switch(given.remote_insecure, "remote_insecure").value_or(settings.remote_insecure);
    result = new quern_runtime{Registry(std::move(settings), reporter_from(given.reporter))};
  });
}

void quern_runtime_free(quern_runtime* runtime) { delete runtime; }

quern_status quern_runtime_describe(const quern_runtime* runtime, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    result = hand_over(describe(required(runtime, "runtime")->registry));
  });
}

quern_status quern_runtime_check_device(const quern_runtime* runtime, const char* device,
                                        quern_error** error) {
  return guarded(error, [&] { required(runtime, "runtime")->registry.check(or_empty(device)); });
}
