#include <quern/worker.h>

#include "base/environment.h"
#include "cli/commands.h"
#include "cli/library.h"
#include "cli/profiler.h"
#include "cli/terminal.h"

namespace quern::cli {
namespace {

// Passes warnings on, and stops when the user interrupts.
struct WorkerLog {
  Console& console;
  bool notes_clients;
  uint64_t clients = 0;

  quern_reporter reporter() {
    return {sizeof(quern_reporter), this,
            [](void* self, const char* message) {
              const quern_reporter& usual = *static_cast<WorkerLog*>(self)->console.reporter();
              usual.on_warning(usual.user, message);
            },
            [](void* self, const char* /*what*/, uint64_t count, uint64_t /*total*/) {
              WorkerLog& log = *static_cast<WorkerLog*>(self);
              if (std::exchange(log.clients, count) != count && log.notes_clients)
                log.console.note("clients: {}", count);
              return interrupted() ? 0 : 1;
            }};
  }
};

// Open MPI's launcher sets the first, and Slurm's the second.
bool is_one_of_several_ranks() {
  const auto ranks = environment_variable("OMPI_COMM_WORLD_SIZE");
  const bool speaks_pmi = environment_variable("PMIX_RANK") || environment_variable("PMI_RANK");
  const auto tasks = speaks_pmi ? environment_variable("SLURM_STEP_NUM_TASKS") : std::nullopt;
  return ranks.value_or(tasks.value_or("1")) != "1" && environment_variable("QUERN_MPI") != "0";
}

}  // namespace

void worker_command(const Arguments& arguments, Console& console) {
  const WorkerArguments& given = arguments.worker;
  const bool is_bare_ipv6 = given.host.find(':') != std::string::npos && !given.host.starts_with('[');
  const std::string address =
      fmt::format("{}:{}", is_bare_ipv6 ? '[' + given.host + ']' : given.host, given.port);
  const std::string token = given.token.value_or(environment_variable("QUERN_REMOTE_TOKEN").value_or(""));
  // An unset variable in a script must not leave the worker open.
  if (token.empty() && (given.token || is_variable_set("QUERN_REMOTE_TOKEN")))
    throw UsageError("the token is empty: give --token or QUERN_REMOTE_TOKEN some text, or leave both out");
  WorkerLog log{console, true};
  const quern_reporter reporter = log.reporter();
  const quern_worker_options options = {.size = sizeof options,
                                        .reporter = &reporter,
                                        .device = arguments.device.c_str(),
                                        .threads = arguments.threads,
                                        .flags = (given.insecure ? uint32_t{QUERN_WORKER_INSECURE} : 0) |
                                                 (given.no_cache ? uint32_t{QUERN_WORKER_NO_CACHE} : 0),
                                        .client_memory = given.client_memory,
                                        .cache_bytes = given.cache_bytes,
                                        .address = address.c_str(),
                                        .token = token.c_str(),
                                        .certificate = given.certificate.c_str(),
                                        .private_key = given.private_key.c_str(),
                                        .user = &console,
                                        .on_ready = [](void* user, const char* devices) {
                                          static_cast<Console*>(user)->note("offering {}", devices);
                                        }};
  call(quern_worker_serve, create_runtime(arguments, console).get(), &options);
}

void run_on_any_cluster(Arguments arguments, Console& console) {
  if (!arguments.runs_on_devices || arguments.command == worker_command || !is_one_of_several_ranks())
    return run_profiled(std::move(arguments), console);
  WorkerLog log{console, false};
  const quern_reporter reporter = log.reporter();
  const quern_worker_options options = {sizeof options, &reporter, arguments.device.c_str(),
                                        arguments.threads};
  const auto cluster = make<std::unique_ptr<quern_cluster, Release<quern_cluster_free>>>(
      quern_cluster_join, create_runtime(arguments, console).get(), &options);
  if (!cluster) return check_interruption();
  arguments.device = quern_cluster_devices(cluster.get());
  console.note("cluster: {}", arguments.device);
  run_profiled(std::move(arguments), console);
}

}  // namespace quern::cli
