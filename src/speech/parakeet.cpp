// Greedy CTC decoding of each clip, and its division into segments.
#include <algorithm>
#include <array>
#include <cmath>

#include "audio/clips.h"
#include "base/ascii.h"
#include "base/resources.h"
#include "runtime/layer_split.h"
#include "speech/parakeet_encoder.h"
#include "speech/recogniser.h"
#include "text/detokenizer.h"

namespace quern {
namespace {

// In seconds.
constexpr double longest_segment = 8;
constexpr double longest_pause = 1;
constexpr double token_tail = 0.16;  // CTC marks a token at one step, and its sound goes on

struct HeardToken {
  int32_t id;
  double start, end;
  float log_probability;
};

void check_options(const TranscribeOptions& options, const Reporter& reporter) {
  const std::pair<bool, const char*> requests[] = {
      {options.translate, "translation"},
      {options.beam > 1, "beam search"},
      {options.batch > 1, "batching"},
      {options.temperature > 0, "temperature"},
      {!options.prompt.empty() || options.use_previous_text, "prompt"}};
  for (const auto& [asked, what] : requests) {
    if (asked)
      fail(Code::unsupported, "Parakeet has no {}: leave that option out, or use a Whisper model", what);
  }
  if (!options.language.empty()) {
    reporter.warn("the language has no effect: Parakeet writes only the one that it was trained on");
  }
}

class Parakeet final : public Recogniser {
 public:
  Parakeet(const ParakeetInfo& model, Tokenizer tokenizer, std::shared_ptr<const Program> program)
      : model_(model), tokenizer_(std::move(tokenizer)), program_(std::move(program)) {}

  const Target& target() const override { return program_->target(); }
  int sample_rate() const override { return model_.sample_rate; }
  std::vector<std::string> languages() const override { return {}; }

  void transcribe(AudioStream& audio, const TranscribeOptions& options,
                  const std::function<void(const Segment&)>& on_segment,
                  const Reporter& reporter) const override {
    check_options(options, reporter);
    ParakeetEncoder encoder(model_, program_, resolve_thread_count(options.threads));
    ClipCutter cutter(audio, sample_rate(), parakeet_clip_seconds);
    const auto milliseconds = [&](int64_t samples) { return samples * 1000 / sample_rate(); };
    const int64_t total = milliseconds(audio.length().value_or(0));
    Clip clip = cutter.next();
    for (; !clip.samples.empty(); clip = cutter.next()) {
      const int64_t done = milliseconds(clip.start);
      reporter.progress("transcribing", done, done < total ? total : 0);
      if (clip.silent) continue;
      const std::vector<HeardToken> tokens = decode(encoder.logits(clip.samples), clip);
      const double end = seconds(clip.start + std::ssize(clip.samples));
      if (options.timestamps) {
        divide(tokens, end, on_segment);
      } else {
        give(tokens, seconds(clip.start), end, on_segment);
      }
    }
    reporter.progress("transcribing", milliseconds(clip.start), milliseconds(clip.start));
  }

 private:
  using OnSegment = std::function<void(const Segment&)>;

  double seconds(int64_t samples) const { return static_cast<double>(samples) / sample_rate(); }

  // A token that fills several steps in a row counts once.
  std::vector<HeardToken> decode(std::span<const float> logits, const Clip& clip) const {
    const int64_t step_samples = model_.steps.divisor * model_.hop;
    std::vector<HeardToken> tokens;
    int32_t previous = model_.blank;
    for (int64_t step = 0; step < std::ssize(logits) / model_.vocabulary; ++step) {
      const auto row = logits.subspan(step * model_.vocabulary, model_.vocabulary);
      const auto id = static_cast<int32_t>(std::ranges::max_element(row) - row.begin());
      if (!std::isfinite(row[id]))
        fail(Code::bad_file, "the model gave {}: its weights are damaged, download it again", row[id]);
      const int64_t start = clip.start + step * step_samples;
      if (id != model_.blank && id != previous) {
        float total = 0;
        for (const float logit : row) total += std::exp(logit - row[id]);
        tokens.push_back({id, seconds(start), 0, -std::log(total)});
      }
      if (id != model_.blank) tokens.back().end = seconds(start + step_samples);
      previous = id;
    }
    return tokens;
  }

  // Splits at the longest pause between words, until every part is short and has no long pause.
  void divide(std::span<const HeardToken> tokens, double latest_end, const OnSegment& on_segment) const {
    if (tokens.empty()) return;
    const double middle = (tokens.front().start + tokens.back().end) / 2;
    size_t cut = 0;
    double pause = 0;
    for (size_t index = 1; index < tokens.size(); ++index) {
      if (!tokenizer_.piece(tokens[index].id).starts_with(' ')) continue;
      // Of equal pauses, the one nearest the middle.
      const double gap =
          tokens[index].start - tokens[index - 1].end - std::abs(tokens[index].start - middle) / 1000;
      if (cut > 0 && gap <= pause) continue;
      cut = index;
      pause = gap;
    }
    if (cut > 0 && (pause > longest_pause || tokens.back().end - tokens.front().start > longest_segment)) {
      divide(tokens.first(cut), tokens[cut].start, on_segment);
      divide(tokens.subspan(cut), latest_end, on_segment);
    } else {
      give(tokens, tokens.front().start, std::min(tokens.back().end + token_tail, latest_end), on_segment);
    }
  }

  void give(std::span<const HeardToken> tokens, double start, double end, const OnSegment& on_segment) const {
    Segment segment{.start = start, .end = end};
    Detokenizer detokenizer(tokenizer_, {.skip_control = true});
    std::string text;
    for (const HeardToken& token : tokens) {
      text += detokenizer.push(token.id);
      segment.tokens.push_back(token.id);
      segment.average_log_probability += token.log_probability / static_cast<float>(tokens.size());
    }
    segment.text = ascii_trimmed(text + detokenizer.finish());
    if (!segment.text.empty()) on_segment(segment);
  }

  ParakeetInfo model_;
  Tokenizer tokenizer_;
  std::shared_ptr<const Program> program_;
};

// A chirp that swells and fades, so that every band varies.
RunData trial_run(const ParakeetInfo& model, double seconds) {
  std::vector<float> samples(std::max(std::llround(seconds * model.sample_rate), 2LL * model.hop));
  for (size_t index = 0; index < samples.size(); ++index) {
    const double time = static_cast<double>(index) / model.sample_rate;
    samples[index] = static_cast<float>(0.3 * std::sin(9 * time) * std::sin(20000 * time * time));
  }
  const std::vector<int64_t> frames = {std::ssize(samples) / model.hop};
  const int64_t steps = std::max<int64_t>(model.steps.at(frames), 1);
  return {fmt::format("{} s of audio", seconds),
          frames,
          {{.floats = parakeet_features(model, samples, 1)}, {.floats = distance_codes(steps, model.width)}}};
}

}  // namespace

std::unique_ptr<Recogniser> load_parakeet(Target target, const TensorSource& source, Vocabulary vocabulary,
                                          int threads, const Reporter& reporter) {
  auto [graph, info] = build_parakeet(source);
  Tokenizer tokenizer(std::move(vocabulary));
  return std::make_unique<Parakeet>(info, std::move(tokenizer),
                                    load_to_fit(std::move(target), std::move(graph),
                                                std::array{most_frames_of(info)}, source, threads, reporter));
}

Workload parakeet_workload(const TensorSource& source) {
  auto [graph, info] = build_parakeet(source);
  return {std::move(graph), {most_frames_of(info)}, {trial_run(info, 0.37), trial_run(info, 5.5)}};
}

}  // namespace quern
