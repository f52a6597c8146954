#include <algorithm>
#include <mutex>
#include <random>

#include "base/resources.h"
#include "runtime/layer_split.h"
#include "speech/recogniser.h"
#include "speech/whisper_recording.h"
#include "speech/whisper_timeline.h"

namespace quern {
namespace {

class Whisper final : public Recogniser {
 public:
  Whisper(WhisperInfo info, Tokenizer tokenizer, std::shared_ptr<const Program> program)
      : info_(std::move(info)), tokenizer_(std::move(tokenizer)), program_(std::move(program)) {}

  const Target& target() const override { return program_->target(); }
  int sample_rate() const override { return Recording::sample_rate; }

  std::vector<std::string> languages() const override {
    if (info_.tokens.languages.empty()) return {"en"};
    std::vector<std::string> codes(info_.tokens.languages.size());
    std::ranges::transform(info_.tokens.languages, codes.begin(), &WhisperLanguage::code);
    return codes;
  }

  void transcribe(AudioStream& audio, const TranscribeOptions& given,
                  const std::function<void(const Segment&)>& on_segment,
                  const Reporter& reporter) const override {
    TranscribeOptions options = given;
    options.threads = resolve_thread_count(options.threads);
    check_options(options, info_.tokens);
    // Making a GPU's memory and recordings takes as long as hearing a window. Its plan has room for one of
    // these.
    const bool is_plain = options.batch == 1 && options.beam == 1 && target().info().is_gpu();
    Spare own = exchange_spare({});
    if (!own.runner || !is_plain || own.threads != options.threads) {
      own = {nullptr, options.threads};
      own.runner =
          std::make_unique<WhisperRunner>(program_, info_, options.batch, options.beam, options.threads);
    }
    WhisperDecoder decoder(*own.runner, info_, tokenizer_, options, reporter);
    transcribe_windows(audio, decoder, info_, tokenizer_, options, on_segment, reporter);
    if (is_plain) exchange_spare(std::move(own));
  }

 private:
  struct Spare {
    std::unique_ptr<WhisperRunner> runner;
    int threads = 0;
  };

  Spare exchange_spare(Spare next) const {
    const std::scoped_lock lock(spare_mutex_);
    return std::exchange(spare_, std::move(next));
  }

  WhisperInfo info_;
  Tokenizer tokenizer_;
  std::shared_ptr<const Program> program_;
  mutable std::mutex spare_mutex_;
  mutable Spare spare_;  // from the last call that ended well
};

}  // namespace

std::unique_ptr<Recogniser> load_whisper(Target target, const TensorSource& source, Vocabulary vocabulary,
                                         int threads, const Reporter& reporter) {
  WhisperModel model = build_whisper(source);
  if (std::ssize(vocabulary.tokens) < model.info.tokens.end) {
    fail(Code::bad_file,
         "the tokenizer has {} tokens and the model has {} for text: they do not belong together",
         vocabulary.tokens.size(), model.info.tokens.end);
  }
  Tokenizer tokenizer(std::move(vocabulary));
  const WhisperRuns runs(model.info, 1, 1);
  return std::make_unique<Whisper>(
      std::move(model.info), std::move(tokenizer),
      load_to_fit(std::move(target), std::move(model.graph), runs.bounds(), source, threads, reporter));
}

Workload whisper_workload(const TensorSource& source) {
  WhisperModel model = build_whisper(source);
  const WhisperInfo& info = model.info;
  WhisperRuns runs(info, 1, 1);
  Workload workload = {std::move(model.graph), runs.bounds()};

  std::mt19937 random(1);
  std::vector<float> features(info.frames() * info.bands);
  for (float& value : features) value = static_cast<float>(random() % 2048) / 1024 - 1;
  workload.runs.push_back(runs.encode(0, std::move(features)));
  workload.runs.back().label = "a window of audio";

  std::vector<int32_t> tokens;
  for (const int64_t length :
       {int64_t{3}, int64_t{4}, info.text_positions / 2, info.text_positions / 2 + 1}) {
    while (std::ssize(tokens) < length) tokens.push_back(static_cast<int32_t>(random() % info.tokens.count));
    const Beams beams = {0, {tokens}};
    for (RunData& run : runs.decode({&beams, 1})) {
      const std::vector<int32_t>& positions = run.inputs[decoder::positions].indices;
      run.label = fmt::format("the text's positions {} to {}", positions.front(), positions.back());
      workload.runs.push_back(std::move(run));
    }
  }
  return workload;
}

}  // namespace quern
