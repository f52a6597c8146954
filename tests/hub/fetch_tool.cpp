// fetch_tool NAME [--stall-ms N] [--check-ms N] [--retry-ms N] [--cancel-at BYTES]
//
// Fetches a model with the environment's settings. Each event is a line of tab-separated fields.
#include <cstdio>
#include <string>

#include "hub/hub.h"

int main(int count, char** arguments) {
  using namespace quern;
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  try {
    HubSettings settings = HubSettings::from_environment();
    uint64_t cancel_at = UINT64_MAX;
    for (int i = 2; i + 1 < count; i += 2) {
      const std::string option = arguments[i];
      const uint64_t value = std::stoull(arguments[i + 1]);
      if (option == "--stall-ms") settings.stall_timeout = std::chrono::milliseconds(value);
      if (option == "--check-ms") settings.check_timeout = std::chrono::milliseconds(value);
      if (option == "--retry-ms") settings.retry_delay = std::chrono::milliseconds(value);
      if (option == "--cancel-at") cancel_at = value;
    }
    Reporter reporter;
    reporter.on_warning = [](std::string_view message) { fmt::print("warning\t{}\n", message); };
    reporter.on_progress = [&](std::string_view what, uint64_t done, uint64_t total) {
      fmt::print("progress\t{}\t{}\t{}\n", what, done, total);
      return done < cancel_at;
    };
    const std::optional<HubName> name = parse_hub_name(count > 1 ? arguments[1] : "");
    if (!name) return 2;
    const HubModel model = fetch_model(*name, settings, reporter);
    fmt::print("model\t{}\t{}\n", to_utf8(model.path), model.quantise_to);
    return 0;
  } catch (...) {
    const Error error = current_error();
    std::printf("error\t%d\t%s\n", static_cast<int>(error.code()), error.what());
    return 1;
  }
}
