// From windows of audio to their tokens: the language, the prompt, and attempts at rising temperatures.
#pragma once

#include <vector>

#include "speech/recogniser.h"
#include "speech/whisper_judge.h"
#include "speech/whisper_prompt.h"
#include "speech/whisper_runner.h"

namespace quern {

// Fails for a search or a task that the model cannot honour.
void check_options(const TranscribeOptions& options, const WhisperTokens& tokens);

class WhisperDecoder {
 public:
  // It borrows all but `reporter`. `options` are checked, and the runner has room for their batch and beams.
  WhisperDecoder(WhisperRunner& runner, const WhisperInfo& info, const Tokenizer& tokenizer,
                 const TranscribeOptions& options, const Reporter& reporter);

  // Up to options.batch windows, each with `frames` of audio, and then their texts. `on_step` may throw.
  void add_window(std::vector<float> features, int64_t frames);
  std::vector<WindowText> decode(const std::function<void()>& on_step);
  // Tokens of `text` that went into the transcript, in order.
  void remember(TokenSpan tokens, const WindowText& text);

 private:
  struct LanguageGuess {
    const WhisperLanguage* language = nullptr;
    float probability = 1;
  };

  std::vector<int32_t> prefix() const;
  std::span<float> logits_after(TokenSpan prefix);
  LanguageGuess guess_language(std::span<const float> logits) const;
  void search(std::span<const std::vector<int32_t>> prefixes, const std::function<void()>& on_step);

  const WhisperInfo& info_;
  const TranscribeOptions& options_;
  const WhisperLanguage* language_;  // null until it is known
  WhisperJudge judge_;
  WhisperPrompt prompt_;
  WhisperRunner& runner_;
  std::vector<WindowText> windows_;
  std::mt19937_64 seeds_;
};

}  // namespace quern
