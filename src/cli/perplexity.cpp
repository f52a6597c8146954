// llama-perplexity's method, so that the figures compare: the text is cut into chunks that are evaluated
// apart, and only each chunk's second half, which has some context, is scored.
#include <algorithm>
#include <cmath>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"

namespace quern::cli {
namespace {

// Of the negative log-likelihoods.
struct Moments {
  int64_t count = 0;
  double mean = 0;
  double squared_deviations = 0;

  void add(double value) {
    const double deviation = value - mean;
    mean += deviation / static_cast<double>(++count);
    squared_deviations += deviation * (value - mean);
  }

  double standard_error() const {
    const auto n = static_cast<double>(count);
    return count < 2 ? 0 : std::sqrt(squared_deviations / (n * (n - 1)));
  }
};

double negative_log_likelihood(std::span<const float> logits, int32_t token) {
  if (token >= std::ssize(logits)) {
    fail(Code::bad_file,
         "the tokenizer gives id {}, but the model has {} tokens: they do not belong together", token,
         logits.size());
  }
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  const double result = std::log(sum) + largest - logits[token];
  if (!std::isfinite(result)) {
    fail(Code::bad_file, "the model's logits are NaN or infinite: its weights are probably damaged");
  }
  return result;
}

void score_chunk(const Context& context, std::span<const int32_t> chunk, size_t vocabulary_size,
                 Moments& moments) {
  const auto step = static_cast<size_t>(options_of(context).batch_tokens);
  call(quern_context_truncate, context.get(), 0, 0);
  evaluate(context, chunk.first(chunk.size() / 2), {});
  std::vector<float> logits;
  // The last token is only predicted.
  for (size_t start = chunk.size() / 2; start + 1 < chunk.size(); start += step) {
    const size_t rows = std::min(step, chunk.size() - 1 - start);
    logits.resize(rows * vocabulary_size);
    evaluate(context, chunk.subspan(start, rows), logits);
    for (size_t row = 0; row < rows; ++row) {
      moments.add(negative_log_likelihood(std::span(logits).subspan(row * vocabulary_size, vocabulary_size),
                                          chunk[start + row + 1]));
    }
  }
}

}  // namespace

void perplexity_command(const Arguments& arguments, Console& console) {
  quern_context_options options = context_options(arguments, console);
  if (options.context_tokens == 0) options.context_tokens = 512;
  const auto chunk_size = static_cast<size_t>(options.context_tokens);
  if (chunk_size < 3) throw UsageError("-c must be at least 3, or no token is scored");
  if (arguments.chunks == 0) throw UsageError("--chunks takes a count of at least 1, or -1 for all");

  const std::string text = read_input(arguments, LastLineBreak::drop, console);
  CheckedModel checked = check_model(arguments, console);
  const Tokenizer tokenizer = load_tokenizer(checked.source, console);
  const quern_tokenizer_info vocabulary = info_of(tokenizer);
  Tokens tokens = tokenize(tokenizer, text, QUERN_ADD_SPECIAL | QUERN_LITERAL);
  size_t chunks = tokens.size() / chunk_size;
  if (chunks == 0) {
    fail(Code::invalid_argument, "the text has {} tokens but a chunk needs {}: give more text, or lower -c",
         tokens.size(), chunk_size);
  }
  if (arguments.chunks > 0) chunks = std::min<size_t>(chunks, arguments.chunks);

  const Model model = load_model(std::move(checked), arguments, options, console);
  const Context context = create_context(model, options);
  Moments moments;
  for (size_t index = 0; index < chunks; ++index) {
    console.progress("scoring", index, chunks);
    const auto chunk = std::span(tokens).subspan(index * chunk_size, chunk_size);
    if (vocabulary.adds_bos != 0) chunk.front() = vocabulary.bos_token;
    score_chunk(context, chunk, static_cast<size_t>(info_of(model).vocabulary_size), moments);
  }

  const double perplexity = std::exp(moments.mean);
  const double error = perplexity * moments.standard_error();
  if (!std::isfinite(error))
    fail(Code::bad_file, "the perplexity overflows: the weights are probably damaged");
  console.note("scored {} tokens in {} chunks of {}", moments.count, chunks, chunk_size);
  if (arguments.json) {
    console.print("{{\"perplexity\": {}, \"standard_error\": {}, \"chunks\": {}, \"scored_tokens\": {}}}\n",
                  perplexity, error, chunks, moments.count);
  } else {
    console.print("PPL = {:.4f} +/- {:.5f}\n", perplexity, error);
  }
}

}  // namespace quern::cli
