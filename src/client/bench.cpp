#include "client/bench.h"

#include <chrono>
#include <numeric>

namespace quern::client {

Bench::Bench(const Model& model, const Context& context, int32_t tokens, const quern_reporter* filling,
             const quern_reporter* timed)
    : settings(options_of(context)),
      depth(tokens),
      context_(context),
      vocabulary_size_(static_cast<size_t>(info_of(model).vocabulary_size)),
      timed_(timed),
      logits_(settings.sequences),
      likeliest_(settings.sequences) {
  for (int32_t sequence = 0; depth > 0 && sequence < settings.sequences; ++sequence)
    read_prompt(sequence, depth, filling);
}

double Bench::tokens_per_second(int32_t prompt, int32_t generation) {
  const auto start = std::chrono::steady_clock::now();
  if (prompt > 0) read_prompt(0, prompt, timed_);
  if (generation > 0) generate(generation);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  for (int32_t sequence = 0; sequence < settings.sequences; ++sequence)
    call(quern_context_truncate, context_.get(), sequence, depth);
  return (prompt + static_cast<double>(generation) * settings.sequences) / elapsed.count();
}

void Bench::read_prompt(int32_t sequence, int32_t length, const quern_reporter* reporter) {
  draw_tokens(length);
  submit(std::vector<int32_t>(length, sequence), nullptr, reporter);
}

// Each step gives every sequence the likeliest token after its last.
void Bench::generate(int32_t steps) {
  std::vector<int32_t> sequences(settings.sequences);
  std::iota(sequences.begin(), sequences.end(), 0);
  const std::vector<uint8_t> wanted(sequences.size(), 1);
  draw_tokens(settings.sequences);
  for (int32_t step = 0; step < steps; ++step) {
    submit(sequences, wanted.data(), timed_);
    tokens_ = likeliest_;
  }
}

void Bench::draw_tokens(int32_t count) {
  tokens_.resize(count);
  for (int32_t& token : tokens_) token = static_cast<int32_t>(random_() % vocabulary_size_);
}

void Bench::submit(const std::vector<int32_t>& sequences, const uint8_t* wanted,
                   const quern_reporter* reporter) {
  const quern_batch batch{.size = sizeof batch,
                          .reporter = reporter,
                          .count = tokens_.size(),
                          .tokens = tokens_.data(),
                          .sequences = sequences.data(),
                          .wants_logits = wanted,
                          .logits = logits_.data(),
                          .logits_capacity = logits_.size(),
                          .top_k = 1,
                          .top_tokens = likeliest_.data()};
  call(quern_evaluate, context_.get(), &batch);
}

}  // namespace quern::client
