#include "base/byte_size.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/library.h"

namespace quern::cli {

void convert_command(const Arguments& arguments, Console& console) {
  const quern_convert_options options{sizeof options, arguments.threads, console.reporter()};
  try {
    const Source source = open_source(arguments, console);
    call(quern_source_convert, source.get(), arguments.output.c_str(), &options);
  } catch (const Error& error) {
    if (error.code() == Code::invalid_argument) throw UsageError(error.what());  // only it knows the types
    throw;
  }
  console.note("wrote {} ({})", arguments.output,
               byte_size(static_cast<double>(file_size(path_from_utf8(arguments.output)))));
}

}  // namespace quern::cli
