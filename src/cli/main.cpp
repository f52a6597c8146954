#include <span>

#include "base/error.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/terminal.h"

using namespace quern::cli;

namespace {

int exit_status_of(const std::vector<std::string>& words) {
  Console console;
  try {
    const auto arguments = parse_arguments(words, console);
    if (arguments) run_on_any_cluster(*arguments, console);
    return 0;
  } catch (const UsageError& error) {
    console.note("error: {}", error.what());
    return 2;
  } catch (...) {
    console.note("error: {}", quern::current_error().what());
    return 1;
  }
}

}  // namespace

int main(int argc, char** argv) {
  take_over_signals();
  try {
    return exit_status_of(program_arguments(std::span(argv, argc)));
  } catch (...) {
    write_diagnostics("error: out of memory\n");  // too little even to word the first error
    return 1;
  }
}
