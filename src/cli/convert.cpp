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
  std::error_code no_size;  // of a pipe or a device
  const auto bytes = static_cast<double>(file_size(path_from_utf8(arguments.output), no_size));
  console.note("wrote {}{}", arguments.output, no_size ? "" : fmt::format(" ({})", byte_size(bytes)));
}

}  // namespace quern::cli
