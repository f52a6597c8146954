// The text that a command works on, from -p, -f or a pipe.
#pragma once

#include <string>
#include <string_view>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/terminal.h"

namespace quern::cli {

// llama.cpp's programs drop a file's last line break, which editors and `echo` add unasked.
enum class LastLineBreak : uint8_t { keep, drop };

bool has_input(const Arguments& arguments);

// As UTF-8 with no byte-order mark, whichever form of Unicode it was saved in. Bytes that are not text come
// with a warning, and the tokenizer reads them as U+FFFD.
std::string read_input(const Arguments& arguments, LastLineBreak last_line_break, Console& console);
// Likewise, the whole of any file.
std::string read_text_file(const std::string& path, Console& console);
// Its bytes as they are. `way_out` ends the error for a file that is too long.
std::string read_all(InputFile& file, std::string_view way_out);

}  // namespace quern::cli
