#include "speech/whisper_decoder.h"

#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/printable.h"
#include "speech/whisper_logits.h"
#include "text/detokenizer.h"

namespace quern {
namespace {

constexpr int most_beams = 32;
constexpr int most_windows = 64;

// OpenAI's thresholds.
constexpr double most_compression = 2.4;
constexpr float least_log_probability = -1;
constexpr float temperature_step = 0.2F;
constexpr float most_remembered_temperature = 0.5F;

TranscribeOptions checked(TranscribeOptions options, const WhisperTokens& tokens) {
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
  return options;
}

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

// Drops the oldest, so that half of the decoder's positions stay free.
void keep_recent(std::vector<int32_t>& tokens, const WhisperInfo& info) {
  const int64_t excess = std::ssize(tokens) - (info.text_positions / 2 - 1);
  if (excess > 0) tokens.erase(tokens.begin(), tokens.begin() + excess);
}

bool is_unlikely(const WhisperSearch::Result& result) {
  return result.average_log_probability < least_log_probability;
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

WhisperDecoder::WhisperDecoder(std::shared_ptr<const Program> program, const WhisperInfo& info,
                               const Tokenizer& tokenizer, const TranscribeOptions& options,
                               const Reporter& reporter)
    : info_(info),
      tokenizer_(tokenizer),
      options_(checked(options, info.tokens)),
      language_(language_named(options.language, info.tokens)),
      runner_(std::move(program), info, options.batch, options.beam, options.threads),
      seeds_(options.seed) {
  const std::string prompt = " " + std::string(ascii_trimmed(options.prompt));
  if (prompt.size() == 1) return;
  previous_ = tokenizer.encode({prompt, {{0, prompt.size()}}}, false);
  const size_t given = previous_.size();
  keep_recent(previous_, info);
  if (previous_.size() < given) {
    reporter.warn(fmt::format("the prompt has {} tokens, and the model sees only the last {}", given,
                              previous_.size()));
  }
}

void WhisperDecoder::add_window(std::vector<float> features) {
  runner_.encode(windows_++, std::move(features));
}

void WhisperDecoder::remember(TokenSpan tokens, float temperature) {
  if (!options_.use_previous_text) return;
  previous_.insert(previous_.end(), tokens.begin(), tokens.end());
  // Text that needed a high temperature would lead the next window astray.
  if (temperature > most_remembered_temperature) previous_.clear();
  keep_recent(previous_, info_);
}

// Up to the start token.
std::vector<int32_t> WhisperDecoder::prefix() const {
  std::vector<int32_t> tokens = previous_;
  if (!tokens.empty()) tokens.insert(tokens.begin(), info_.tokens.previous_text());
  tokens.push_back(info_.tokens.start);
  return tokens;
}

// A row for each window.
std::span<float> WhisperDecoder::logits_after(TokenSpan prefix) {
  std::vector<Beams> all(windows_);
  for (int window = 0; window < windows_; ++window) all[window] = {window, {prefix}};
  return runner_.decode(all);
}

// The first window with speech decides for the whole recording.
const WhisperLanguage& WhisperDecoder::detect_language(std::span<const float> logits,
                                                       std::span<const WindowText> texts) {
  const auto spoken = std::ranges::find_if(texts, &WindowText::seems_spoken);
  const auto row = logits.subspan(spoken == texts.end() ? 0 : (spoken - texts.begin()) * info_.tokens.count);
  const WhisperLanguage& language = *std::ranges::max_element(
      info_.tokens.languages, {}, [&](const WhisperLanguage& one) { return row[one.token]; });
  if (spoken != texts.end()) language_ = &language;
  return language;
}

std::vector<WindowText> WhisperDecoder::decode(const std::function<void()>& on_step) {
  const WhisperTokens& layout = info_.tokens;
  std::vector<WindowText> texts(windows_);
  std::vector<int32_t> tokens = prefix();
  std::span<const float> logits = logits_after(tokens);
  for (int window = 0; window < windows_; ++window) {
    const auto row = logits.subspan(window * layout.count, layout.count);
    texts[window].no_speech_probability = std::exp(row[layout.no_speech()] - log_sum_exp(row));
    texts[window].language = "en";
  }
  if (!layout.languages.empty()) {
    // A prompt must not sway the choice.
    if (language_ == nullptr && tokens.size() > 1) logits = logits_after(TokenSpan(tokens).last(1));
    const WhisperLanguage& language = language_ != nullptr ? *language_ : detect_language(logits, texts);
    for (WindowText& text : texts) text.language = language.code;
    tokens.push_back(language.token);
    tokens.push_back(options_.translate ? layout.translate() : layout.transcribe());
  }
  if (!options_.timestamps) tokens.push_back(layout.no_timestamps);
  search(tokens, texts, on_step);
  windows_ = 0;
  return texts;
}

bool WhisperDecoder::repeats_itself(const WhisperSearch::Result& result) const {
  const std::string text = text_of(tokenizer_, info_.tokens, result.tokens);
  std::vector<Bytef> packed(compressBound(text.size()));
  uLongf size = packed.size();
  if (compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  return static_cast<double>(text.size()) > most_compression * static_cast<double>(size);
}

bool WhisperDecoder::judge(WhisperSearch::Result result, bool is_first, WindowText& text) const {
  WhisperSearch::Result& kept = text;
  if (is_unlikely(result) && !text.seems_spoken()) {
    kept = {};
    return true;
  }
  const auto merit = [&](const WhisperSearch::Result& one) {
    return std::pair(!repeats_itself(one), one.average_log_probability);
  };
  if (is_first || merit(result) > merit(kept)) kept = std::move(result);
  return !is_unlikely(kept) && !repeats_itself(kept);
}

void WhisperDecoder::search(const std::vector<int32_t>& prefix, std::span<WindowText> texts,
                            const std::function<void()>& on_step) {
  const auto temperature_of = [&](int attempt) {
    return options_.temperature + temperature_step * static_cast<float>(attempt);
  };
  const auto start = [&](int attempt) {
    return WhisperSearch(info_, prefix,
                         {options_.timestamps, options_.beam, temperature_of(attempt), seeds_()});
  };
  std::vector<int> attempts(windows_);
  std::vector<WhisperSearch> searches;
  searches.reserve(windows_);
  for (int window = 0; window < windows_; ++window) searches.push_back(start(0));

  while (true) {
    std::vector<Beams> active;
    for (int window = 0; window < windows_; ++window) {
      if (!searches[window].done()) active.push_back({window, searches[window].beams()});
    }
    if (active.empty()) return;
    on_step();
    std::span<float> logits = runner_.decode(active);
    for (const auto& [window, beams] : active) {
      WhisperSearch& current = searches[window];
      current.advance(logits.first(beams.size() * info_.tokens.count));
      logits = logits.subspan(beams.size() * info_.tokens.count);
      if (!current.done() || judge(current.result(), attempts[window] == 0, texts[window])) continue;
      if (options_.fallback && temperature_of(++attempts[window]) < 1.001F) current = start(attempts[window]);
    }
  }
}

}  // namespace quern
