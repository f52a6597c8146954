#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"

namespace quern::cli {

void tokenize_command(const Arguments& arguments, Console& console) {
  const std::string text = read_input(arguments, LastLineBreak::keep, console);
  const Tokenizer tokenizer = load_tokenizer(open_source(arguments, console, QUERN_TOKENIZER_ONLY), console);
  const uint32_t flags =
      (arguments.add_special ? QUERN_ADD_SPECIAL : 0) | (arguments.literal ? QUERN_LITERAL : 0);
  console.print("[{}]\n", fmt::join(tokenize(tokenizer, text, flags), ", "));
}

}  // namespace quern::cli
