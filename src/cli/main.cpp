#include "base/error.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/terminal.h"

int main(int argc, char** argv) {
  using namespace quern::cli;
  take_over_signals();
  Console console;
  try {
    const auto arguments = parse_arguments({argv + (argc > 0 ? 1 : 0), argv + argc}, console);
    if (arguments) arguments->command(*arguments, console);
    return 0;
  } catch (const UsageError& error) {
    console.note("error: {}", error.what());
    return 2;
  } catch (...) {
    console.note("error: {}", quern::current_error().what());
    return 1;
  }
}
