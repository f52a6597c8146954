#include <fmt/ranges.h>
#include <quern/embed.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"
#include "client/embedding.h"

namespace quern::cli {
namespace {

int32_t pooling_named(const std::string& name) {
  constexpr std::array names = {"", "mean", "cls", "last"};
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw UsageError(fmt::format("--pooling takes mean, cls or last, not \"{}\"", name));
  return static_cast<int32_t>(found - names.begin());
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    if (lines.emplace_back(text.substr(start, end - start)).ends_with('\r')) lines.back().remove_suffix(1);
  }
  return lines;
}

}  // namespace

void embed_command(const Arguments& arguments, Console& console) {
  const EmbedArguments& given = arguments.embed;
  const int32_t pooling = pooling_named(given.pooling);
  const std::string input = read_input(arguments, LastLineBreak::drop, console);
  const CheckedModel checked = check_model(arguments, console);
  const quern_context_options context = context_options(arguments, console);
  quern_model_options model = model_options(arguments, console);
  model.context = &context;
  const quern_embedder_options options{sizeof options, &model, pooling, given.normalise};
  const auto embedder =
      make<Embedder>(quern_embedder_load, checked.runtime.get(), checked.source.get(), &options);
  const quern_embedder_info info = info_of(embedder);
  note_device(info.device, info.device_description, info.device_variant, console);

  const Tokenizer tokenizer = load_tokenizer(checked.source, console);
  const std::vector texts = given.lines ? lines_of(input) : std::vector<std::string_view>{input};
  Tokens all;
  std::vector<size_t> lengths;
  size_t cut = 0;
  for (const std::string_view text : texts) {
    Tokens tokens = tokenize(tokenizer, text, QUERN_ADD_SPECIAL);
    if (std::ssize(tokens) > info.most_tokens) {
      if (!given.truncate || !client::cut_to_fit(tokens, info.most_tokens, tokenizer)) {
        fail(Code::context_full, "text {} has {} tokens and the most is {}: split it, or give --truncate",
             lengths.size() + 1, tokens.size(), info.most_tokens);
      }
      ++cut;
    }
    if (tokens.empty()) fail(Code::invalid_argument, "text {} has no tokens: give some", lengths.size() + 1);
    lengths.push_back(tokens.size());
    all.insert(all.end(), tokens.begin(), tokens.end());
  }
  if (cut > 0) console.note("{} of {} texts were cut to {} tokens", cut, texts.size(), info.most_tokens);

  constexpr size_t at_once = 256;
  const auto width = static_cast<size_t>(info.dimensions);
  std::vector<float> vectors(std::min(at_once, texts.size()) * width);
  for (size_t done = 0, first_token = 0; done < texts.size();) {
    console.progress("embedding", done, texts.size());
    const quern_texts batch{sizeof batch,   &silent_reporter,  std::min(at_once, texts.size() - done),
                            &lengths[done], &all[first_token], vectors.data(),
                            vectors.size()};
    call(quern_embed, embedder.get(), &batch);
    for (size_t index = 0; index < batch.count; ++index, first_token += lengths[done++]) {
      const auto vector = std::span(vectors).subspan(index * width, width);
      client::require_finite(vector, done + 1);
      console.print("[{}]\n", fmt::join(vector, ", "));
    }
  }
  console.progress("embedding", texts.size(), texts.size());
}

}  // namespace quern::cli
