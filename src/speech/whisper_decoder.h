// From windows of audio to their tokens: the language, the prompt, and attempts at rising temperatures.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "speech/recogniser.h"
#include "speech/whisper_runner.h"
#include "speech/whisper_search.h"

namespace quern {

// Without timestamps, and with no space at either end.
std::string text_of(const Tokenizer& tokenizer, const WhisperTokens& layout, TokenSpan tokens);

struct WindowText : WhisperSearch::Result {
  std::string language;
  float no_speech_probability = 0;

  bool seems_spoken() const { return no_speech_probability <= 0.6F; }
};

class WhisperDecoder {
 public:
  // Fails for options that the model cannot honour. It borrows `info` and `tokenizer`.
  WhisperDecoder(std::shared_ptr<const Program> program, const WhisperInfo& info, const Tokenizer& tokenizer,
                 const TranscribeOptions& options, const Reporter& reporter);

  // Up to options.batch windows, and then their texts. A window without speech has no tokens. `on_step` may
  // throw.
  void add_window(std::vector<float> features);
  std::vector<WindowText> decode(const std::function<void()>& on_step);
  // Tokens that went into the transcript, in order.
  void remember(TokenSpan tokens, float temperature);

 private:
  std::vector<int32_t> prefix() const;
  std::span<float> logits_after(TokenSpan prefix);
  const WhisperLanguage& detect_language(std::span<const float> logits, std::span<const WindowText> texts);
  bool repeats_itself(const WhisperSearch::Result& result) const;
  // Keeps the better of the two in `text`, and says whether that will do.
  bool judge(WhisperSearch::Result result, bool is_first, WindowText& text) const;
  void search(const std::vector<int32_t>& prefix, std::span<WindowText> texts,
              const std::function<void()>& on_step);

  const WhisperInfo& info_;
  const Tokenizer& tokenizer_;
  TranscribeOptions options_;
  const WhisperLanguage* language_;  // null until it is known
  WhisperRunner runner_;
  std::vector<int32_t> previous_;
  int windows_ = 0;
  std::mt19937_64 seeds_;
};

}  // namespace quern
