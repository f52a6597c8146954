#include "speech/whisper_decoder.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/printable.h"
#include "speech/whisper_logits.h"

namespace quern {
namespace {

constexpr int most_beams = 32;
constexpr int most_windows = 64;

// OpenAI's thresholds.
constexpr float temperature_step = 0.2F;
constexpr float most_remembered_temperature = 0.5F;

const WhisperLanguage* language_named(std::string_view name, const WhisperTokens& tokens) {
  if (name.empty()) return nullptr;
  const std::string upper = ascii_upper(name);
  if (tokens.languages.empty()) {
    if (upper == "EN" || upper == "ENGLISH") return nullptr;
    fail(Code::unsupported, "this model knows only English, not \"{}\": use a multilingual one",
         printable(name));
  }
  std::string codes;
  for (const WhisperLanguage& language : tokens.languages) {
    const std::string spellings = ascii_upper(fmt::format("/{}/{}/", language.code, language.names));
    if (spellings.find("/" + upper + "/") != std::string::npos) return &language;
    codes.append(" ").append(printable(language.code));
  }
  fail(Code::invalid_argument, "this model has no language \"{}\": give an English name, or one of{}",
       printable(name), codes);
}

WhisperPrompt prompt_from(std::string_view text, const WhisperInfo& info, const Tokenizer& tokenizer,
                          const Reporter& reporter) {
  const std::string spaced = " " + std::string(ascii_trimmed(text));
  std::vector<int32_t> tokens;
  if (spaced.size() > 1) tokens = tokenizer.encode({spaced, {{0, spaced.size()}}}, false);
  const size_t capacity = info.text_positions / 2 - 1;  // so that half of the decoder's positions stay free
  if (tokens.size() > capacity) {
    reporter.warn(fmt::format("the prompt has {} tokens, and the model sees only the last {}", tokens.size(),
                              capacity));
  }
  return {tokens, capacity};
}

// Noise has a likeliest language too, and a made-up word or two.
bool shows_language(const WindowText& text, float probability) {
  constexpr size_t sentence = 8;  // tokens
  return probability > 0.5F && text.seems_spoken() && text.verdict >= Verdict::partial &&
         text.average_log_probability >= least_log_probability && text.tokens.size() >= sentence;
}

}  // namespace

void check_options(const TranscribeOptions& options, const WhisperTokens& tokens) {
  if (options.beam < 1 || options.beam > most_beams) {
    fail(Code::invalid_argument, "the number of beams is {}: give 1 to {}", options.beam, most_beams);
  }
  if (options.batch < 1 || options.batch > most_windows) {
    fail(Code::invalid_argument, "the batch is {} windows: give 1 to {}", options.batch, most_windows);
  }
  if (!(options.temperature >= 0 && options.temperature <= 2)) {
    fail(Code::invalid_argument, "the temperature is {}: give 0 to 2", options.temperature);
  }
  if (options.beam > 1 && options.temperature > 0) {
    fail(Code::invalid_argument, "beam search does not sample: use one beam, or a temperature of 0");
  }
  if (options.batch > 1 && options.use_previous_text) {
    fail(Code::invalid_argument,
         "windows in a batch cannot see the text before them: use a batch of 1, or no previous text");
  }
  if (options.translate && tokens.languages.empty()) {
    fail(Code::unsupported, "this model knows only English, so it cannot translate: use a multilingual one");
  }
}

WhisperDecoder::WhisperDecoder(WhisperRunner& runner, const WhisperInfo& info, const Tokenizer& tokenizer,
                               const TranscribeOptions& options, const Reporter& reporter)
    : info_(info),
      options_(options),
      language_(language_named(options.language, info.tokens)),
      judge_(info.tokens, tokenizer, options.fallback),
      prompt_(prompt_from(options.prompt, info, tokenizer, reporter)),
      runner_(runner),
      seeds_(options.seed) {}

void WhisperDecoder::add_window(std::vector<float> features, int64_t frames) {
  runner_.encode(static_cast<int>(windows_.size()), std::move(features));
  windows_.emplace_back().frames = frames;
}

void WhisperDecoder::remember(TokenSpan tokens, const WindowText& text) {
  if (!options_.use_previous_text) return;
  prompt_.add_transcript(tokens);
  // Text that gave trouble would lead the next window astray.
  if (text.temperature > most_remembered_temperature || text.verdict != Verdict::sound)
    prompt_.forget_transcript();
}

// Up to the start token.
std::vector<int32_t> WhisperDecoder::prefix() const {
  std::vector<int32_t> tokens = prompt_.tokens();
  if (!tokens.empty()) tokens.insert(tokens.begin(), info_.tokens.previous_text());
  tokens.push_back(info_.tokens.start);
  return tokens;
}

// A row for each window.
std::span<float> WhisperDecoder::logits_after(TokenSpan prefix) {
  std::vector<Beams> all(windows_.size());
  for (int window = 0; window < std::ssize(all); ++window) all[window] = {window, {prefix}};
  return runner_.decode(all);
}

WhisperDecoder::LanguageGuess WhisperDecoder::guess_language(std::span<const float> logits) const {
  const std::vector<WhisperLanguage>& languages = info_.tokens.languages;
  if (language_ != nullptr || languages.empty()) return {language_};
  std::vector<float> scores(languages.size());
  std::ranges::transform(languages, scores.begin(),
                         [&](const WhisperLanguage& language) { return logits[language.token]; });
  const int32_t best = most_likely(scores);
  return {&languages[best], std::exp(scores[best] - log_sum_exp(scores))};
}

std::vector<WindowText> WhisperDecoder::decode(const std::function<void()>& on_step) {
  const WhisperTokens& layout = info_.tokens;
  std::vector<std::vector<int32_t>> prefixes(windows_.size(), prefix());
  std::span<const float> logits = logits_after(prefixes[0]);
  const auto row = [&](size_t window) { return logits.subspan(window * layout.count, layout.count); };
  for (size_t window = 0; window < windows_.size(); ++window) {
    windows_[window].no_speech_probability =
        std::exp(row(window)[layout.no_speech()] - log_sum_exp(row(window)));
  }
  // A prompt must not sway the choice of language.
  if (language_ == nullptr && !layout.languages.empty() && prefixes[0].size() > 1)
    logits = logits_after(TokenSpan(prefixes[0]).last(1));
  std::vector<LanguageGuess> guesses;
  for (size_t window = 0; window < windows_.size(); ++window) {
    const WhisperLanguage* language = guesses.emplace_back(guess_language(row(window))).language;
    windows_[window].language = language == nullptr ? "en" : language->code;
    if (language != nullptr) {
      prefixes[window].push_back(language->token);
      prefixes[window].push_back(options_.translate ? layout.translate() : layout.transcribe());
    }
    if (!options_.timestamps) prefixes[window].push_back(layout.no_timestamps);
  }
  search(prefixes, on_step);
  for (size_t window = 0; window < windows_.size() && language_ == nullptr; ++window) {
    if (shows_language(windows_[window], guesses[window].probability)) language_ = guesses[window].language;
  }
  return std::exchange(windows_, {});
}

void WhisperDecoder::search(std::span<const std::vector<int32_t>> prefixes,
                            const std::function<void()>& on_step) {
  const auto temperature_of = [&](int attempt) {
    return options_.temperature + temperature_step * static_cast<float>(attempt);
  };
  const auto count = static_cast<int>(windows_.size());
  std::vector<int> attempts(count);
  const auto start = [&](int window) {
    return WhisperSearch(info_, prefixes[window],
                         {options_.timestamps, options_.beam, temperature_of(attempts[window]), seeds_()});
  };
  std::vector<WhisperSearch> searches;
  searches.reserve(count);
  for (int window = 0; window < count; ++window) searches.push_back(start(window));

  while (true) {
    std::vector<Beams> active;
    for (int window = 0; window < count; ++window) {
      if (!searches[window].done()) active.push_back({window, searches[window].beams()});
    }
    if (active.empty()) return;
    on_step();
    std::span<float> logits = runner_.decode(active);
    for (const auto& [window, beams] : active) {
      WhisperSearch& current = searches[window];
      current.advance(logits.first(beams.size() * info_.tokens.count));
      logits = logits.subspan(beams.size() * info_.tokens.count);
      if (!current.done()) continue;
      judge_.consider(current.result(), windows_[window]);
      if (!windows_[window].is_settled() && temperature_of(++attempts[window]) < 1.001F)
        current = start(window);
    }
  }
}

}  // namespace quern
