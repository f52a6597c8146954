#include <algorithm>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/npy.h"

namespace quern::cli {

void logits_command(const Arguments& arguments, Console& console) {
  if (arguments.tokens.empty() && !arguments.prompt && !arguments.file) {
    throw UsageError("give the ids with --tokens 1,2,3, or a text with -p or -f");
  }
  AtomicFile file(path_from_utf8(arguments.output));
  CheckedModel checked = check_model(arguments, console);
  Tokens tokens = arguments.tokens;
  if (tokens.empty()) {
    tokens = tokenize(load_tokenizer(checked.source, console),
                      read_input(arguments, LastLineBreak::drop, console), QUERN_ADD_SPECIAL);
  }
  if (tokens.empty()) fail(Code::invalid_argument, "the text has no tokens: give some");

  quern_context_options options = context_options(arguments, console);
  if (options.context_tokens == 0) options.context_tokens = std::ssize(tokens);
  if (std::ssize(tokens) > options.context_tokens) {
    fail(Code::context_full, "there are {} tokens but the context holds {}: raise -c", tokens.size(),
         options.context_tokens);
  }
  const Model model = load_model(std::move(checked), arguments, options, console);
  const Context context = create_context(model, options);
  const auto columns = static_cast<size_t>(info_of(model).vocabulary_size);
  const auto step = static_cast<size_t>(options_of(context).batch_tokens);

  write_npy_header(file, tokens.size(), columns);
  std::vector<float> logits;
  for (size_t done = 0; done < tokens.size(); done += step) {
    console.progress("evaluating", done, tokens.size());
    const auto part = std::span(tokens).subspan(done, std::min(step, tokens.size() - done));
    logits.resize(part.size() * columns);
    evaluate(context, part, logits);
    write_npy_rows(file, logits);
  }
  console.progress("evaluating", tokens.size(), tokens.size());
  file.commit();
}

}  // namespace quern::cli
