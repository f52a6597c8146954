#include "cli/profiler.h"

#include <quern/diagnose.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/numbers.h"
#include "cli/library.h"
#include "cli/table.h"

namespace quern::cli {

void run_profiled(Arguments arguments, Console& console) {
  if (!arguments.trace) return arguments.command(arguments, console);
  const std::string path = *arguments.trace;
  static_cast<void>(AtomicFile(path_from_utf8(path)));  // a bad path fails before the work
  const auto profile =
      make<std::unique_ptr<quern_profile, Release<quern_profile_free>>>(quern_profile_create);
  arguments.profile = profile.get();
  arguments.command(arguments, console);

  const auto summary =
      nlohmann::json::parse(make<Returned<char>>(quern_profile_describe, profile.get()).get());
  double total = 0;
  for (const auto& kernel : summary["kernels"]) total += kernel["thread_seconds"].get<double>();
  std::vector<Row> rows = {{"kernel", "device", "     calls", " thread ms", "us a call", " share"}};
  for (const auto& kernel : summary["kernels"]) {
    const auto seconds = kernel["thread_seconds"].get<double>();
    const auto calls = kernel["calls"].get<uint64_t>();
    rows.push_back({plain(kernel["name"]), plain(kernel["device"]), fmt::format("{:>10}", with_commas(calls)),
                    fmt::format("{:10.2f}", seconds * 1e3),
                    fmt::format("{:9.1f}", seconds * 1e6 / static_cast<double>(calls)),
                    fmt::format("{:5.1f}%", 100 * seconds / std::max(total, 1e-9))});
  }
  console.prompt(
      table(fmt::format("Kernels, in {:.2f} ms of runs", summary["run_seconds"].get<double>() * 1e3), rows));
  call(quern_profile_write_trace, profile.get(), path.c_str());
  const auto untraced = summary["untraced_events"].get<uint64_t>();
  console.note(
      "trace: {}, for Perfetto{}", path,
      untraced == 0 ? "" : fmt::format("; it is full, and lacks the last {} events", with_commas(untraced)));
}

}  // namespace quern::cli
