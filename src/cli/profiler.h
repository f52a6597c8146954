#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace quern::cli {

// Runs the command. With --profile, then prints each kernel's time on standard error and writes the trace.
void run_profiled(Arguments arguments, Console& console);

}  // namespace quern::cli
