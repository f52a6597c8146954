// llama-bench's method: random prompts, an untimed run first, and no tokenizing. Unlike there, each generated
// token is the likeliest after the one before, so a step waits for the last as it does in `run`.
#pragma once

#include <algorithm>
#include <random>

#include "client/handles.h"

namespace quern::client {

// Keeps `depth` tokens in each of a context's sequences between measurements.
class Bench {
 public:
  // The context starts empty. `filling` hears of the way to that depth, and `timed` of all later work.
  Bench(const Model& model, const Context& context, int32_t tokens, const quern_reporter* filling,
        const quern_reporter* timed);

  // Of each, one of the two lengths is 0. A prompt goes to one sequence, and generation to all.
  void warm_up(int32_t prompt, int32_t generation) { tokens_per_second(prompt, std::min(generation, 1)); }
  double tokens_per_second(int32_t prompt, int32_t generation);

  const quern_context_options settings;
  const int32_t depth;

 private:
  void read_prompt(int32_t sequence, int32_t length, const quern_reporter* reporter);
  void generate(int32_t steps);
  void draw_tokens(int32_t count);
  void submit(const std::vector<int32_t>& sequences, const uint8_t* wanted, const quern_reporter* reporter);

  const Context& context_;
  size_t vocabulary_size_;
  const quern_reporter* timed_;
  std::vector<float> logits_;
  Tokens likeliest_;
  Tokens tokens_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): every run times the same tokens
};

}  // namespace quern::client
