#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/reporter.h"
#include "engine/context.h"
#include "generation/sampler.h"
#include "text/tokenizer.h"

namespace quern {

struct GenerateOptions {
  int sequence = 0;
  int64_t max_tokens = 0;  // 0: until the reply ends or the context is full
  bool new_text = false;   // as a chat reply is: SentencePiece's leading space is dropped
  SamplerOptions sampler;
  std::vector<std::string> stop_strings;
  // Gets each token, and the text that is now certain: valid UTF-8, often empty. Returning false stops.
  std::function<bool(int32_t token, const std::string& text)> on_token;
};

// The values are those of quern_finish.
enum class Finish : uint8_t { end_of_reply, stop_string, max_tokens, context_full, cancelled };

struct GenerateResult {
  Finish finish = Finish::end_of_reply;
  int64_t reused_tokens = 0;
  int64_t generated_tokens = 0;  // with the one that ends the reply
  double prompt_seconds = 0;
  double generation_seconds = 0;
};

// How many of a prompt's tokens to evaluate next, at the speed of the last step: few enough that cancelling
// is prompt, and no fewer, since small steps are slower.
int64_t prompt_step_tokens(double tokens_per_second);

// Continues `prompt`, the sequence's whole content, reusing what the cache holds of it. Afterwards the cache
// has the prompt and all new tokens but the last. Bad options or a bad prompt fail before the cache changes.
// `reporter` follows the prompt's steps, and may cancel between them.
GenerateResult generate(Context& context, const Tokenizer& tokenizer, std::span<const int32_t> prompt,
                        const GenerateOptions& options, const Reporter& reporter);

}  // namespace quern
