#include "speech/whisper_judge.h"

#include <zlib.h>

#include <algorithm>

#include "base/ascii.h"
#include "text/detokenizer.h"

namespace quern {
namespace {

constexpr double most_compression = 2.4;  // OpenAI's threshold
constexpr float gibberish_log_probability = -2;
// In frames. Hearing a window again must get at least this far, or it would take too long.
constexpr int64_t shortest_part = 200;

double packed_size(const std::string& text) {
  if (text.empty()) return 0;
  std::vector<Bytef> packed(compressBound(text.size()));
  uLongf size = packed.size();
  if (compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  return static_cast<double>(size);
}

}  // namespace

std::string text_of(const Tokenizer& tokenizer, const WhisperTokens& layout, TokenSpan tokens) {
  Detokenizer detokenizer(tokenizer);
  std::string text;
  for (const int32_t token : tokens) {
    if (token < layout.end) text += detokenizer.push(token);
  }
  text += detokenizer.finish();
  return std::string(ascii_trimmed(text));
}

TokenSpan first_segment(const WhisperTokens& layout, TokenSpan tokens) {
  const auto pair = std::ranges::adjacent_find(
      tokens, [&](int32_t a, int32_t b) { return layout.is_timestamp(a) && layout.is_timestamp(b); });
  return pair == tokens.end() ? tokens : tokens.first(pair - tokens.begin() + 1);
}

bool is_closed(const WhisperTokens& layout, TokenSpan segment) {
  return segment.size() > 1 && layout.is_timestamp(segment.back());
}

void WhisperJudge::consider(WhisperSearch::Result attempt, WindowText& text) const {
  const Verdict verdict = verdict_on(attempt, text);
  if (text.verdict > verdict ||
      (text.verdict == verdict && text.average_log_probability >= attempt.average_log_probability)) {
    return;
  }
  // A hot attempt is often unlikely, which does not show that a likely one was made up.
  if (verdict == Verdict::no_speech && text.verdict == Verdict::repeats) return;
  static_cast<WhisperSearch::Result&>(text) = std::move(attempt);
  text.verdict = verdict;
}

// The text alone cannot tell a loop from speech that really repeats. A window that does not hold both copies
// can, so that is tried before chance.
Verdict WhisperJudge::verdict_on(WhisperSearch::Result& attempt, const WindowText& window) const {
  const bool unlikely = attempt.average_log_probability < least_log_probability;
  const bool repeats = strict_ && repeats_itself(attempt.tokens);
  const bool loops = repeats && (unlikely || attempt.reached_limit);
  if ((unlikely || loops) && !window.seems_spoken()) return Verdict::no_speech;
  if (!unlikely && (repeats || attempt.reached_limit)) {
    if (keep_sound_start(attempt)) return Verdict::partial;
    // Noise can loop at any length, and each try runs to the limit.
    if (window.frames >= (loops ? 6 : 3) * shortest_part) return Verdict::divide;
  }
  if (loops) return Verdict::loop;
  if (repeats) return Verdict::repeats;
  if (!unlikely || !strict_) return Verdict::sound;
  return attempt.average_log_probability < gibberish_log_probability ? Verdict::gibberish : Verdict::unlikely;
}

// Whether the tokens from `from` on repeat themselves or those before them.
bool WhisperJudge::repeats_itself(TokenSpan tokens, size_t from) const {
  const std::string before = text_of(tokenizer_, layout_, tokens.first(from));
  const std::string all = text_of(tokenizer_, layout_, tokens);
  return static_cast<double>(std::ssize(all) - std::ssize(before)) >
         most_compression * (packed_size(all) - packed_size(before));
}

// Keeps the closed segments before the first that repeats, if they are likely by themselves.
bool WhisperJudge::keep_sound_start(WhisperSearch::Result& attempt) const {
  const TokenSpan tokens = attempt.tokens;
  size_t kept = 0;
  while (true) {
    const TokenSpan segment = first_segment(layout_, tokens.subspan(kept));
    if (!is_closed(layout_, segment)) break;
    if (strict_ && repeats_itself(tokens.first(kept + segment.size()), kept)) break;
    kept += segment.size();
  }
  if (kept == 0) return false;
  const int64_t frames = (tokens[kept - 1] - layout_.first_timestamp()) * whisper::frames_per_position;
  const float average = attempt.log_probabilities[kept - 1] / static_cast<float>(kept);
  if (frames < shortest_part || average < least_log_probability) return false;
  attempt.tokens.resize(kept);
  attempt.average_log_probability = average;
  return true;
}

}  // namespace quern
