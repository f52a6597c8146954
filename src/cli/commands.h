// Each command returns when it is done, and throws when it has failed.
#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace quern::cli {

void run_command(const Arguments& arguments, Console& console);
void serve_command(const Arguments& arguments, Console& console);
void embed_command(const Arguments& arguments, Console& console);
void tokenize_command(const Arguments& arguments, Console& console);
void logits_command(const Arguments& arguments, Console& console);
void perplexity_command(const Arguments& arguments, Console& console);
void bench_command(const Arguments& arguments, Console& console);
void transcribe_command(const Arguments& arguments, Console& console);
void classify_command(const Arguments& arguments, Console& console);
void plan_command(const Arguments& arguments, Console& console);
void check_command(const Arguments& arguments, Console& console);
void verify_command(const Arguments& arguments, Console& console);
void inspect_command(const Arguments& arguments, Console& console);
void devices_command(const Arguments& arguments, Console& console);
void convert_command(const Arguments& arguments, Console& console);
void worker_command(const Arguments& arguments, Console& console);
void completions_command(const Arguments& arguments, Console& console);
void manual_command(const Arguments& arguments, Console& console);

// Runs the command. Of several processes that mpirun started, the first does, and the others are its workers.
void run_on_any_cluster(Arguments arguments, Console& console);

}  // namespace quern::cli
