#include "base/error.h"
#include "cli/commands.h"
namespace quern::cli {
void plan_command(const Arguments&, Console&) { fail(Code::unsupported, "this is not built yet"); }
}  // namespace quern::cli
