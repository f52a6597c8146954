// What to make of each attempt at a window's text.
#pragma once

#include <optional>
#include <string>

#include "speech/whisper_search.h"
#include "text/tokenizer.h"

namespace quern {

// Without timestamps, and with no space at either end.
std::string text_of(const Tokenizer& tokenizer, const WhisperTokens& layout, TokenSpan tokens);
// Two timestamps in a row end one segment and open another.
TokenSpan first_segment(const WhisperTokens& layout, TokenSpan tokens);
bool is_closed(const WhisperTokens& layout, TokenSpan segment);

inline constexpr float least_log_probability = -1;  // OpenAI's threshold for a likely text

// From worst to best. Those up to `repeats` call for another attempt.
enum class Verdict : uint8_t {
  loop,       // repeats itself, and is unlikely or never ends
  gibberish,  // far from likely
  unlikely,
  repeats,  // but is likely and ended by itself, as a chorus would
  no_speech,
  divide,   // a shorter window would do better
  partial,  // sound as far as it goes, and the rest must be heard again
  sound,
};

struct WindowText : WhisperSearch::Result {
  int64_t frames = 0;
  std::string language;
  float no_speech_probability = 0;
  std::optional<Verdict> verdict;

  bool seems_spoken() const { return no_speech_probability <= 0.6F; }
  bool is_settled() const { return verdict > Verdict::repeats; }
};

class WhisperJudge {
 public:
  // A judge that is not `strict` objects only to text that the token limit has cut. It borrows the rest.
  WhisperJudge(const WhisperTokens& layout, const Tokenizer& tokenizer, bool strict)
      : layout_(layout), tokenizer_(tokenizer), strict_(strict) {}

  // Keeps the better of the two in `text`.
  void consider(WhisperSearch::Result attempt, WindowText& text) const;

 private:
  Verdict verdict_on(WhisperSearch::Result& attempt, const WindowText& window) const;
  bool repeats_itself(TokenSpan tokens, size_t from = 0) const;
  bool keep_sound_start(WhisperSearch::Result& attempt) const;

  const WhisperTokens& layout_;
  const Tokenizer& tokenizer_;
  bool strict_;
};

}  // namespace quern
