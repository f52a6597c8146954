#include <quern/speech.h>
#include <quern/worker.h>

#include "api/boundary.h"
#include "api/handles.h"
#include "api/options.h"
#include "api/task.h"
#include "api/vocabulary.h"
#include "audio/open_audio.h"
#include "base/resources.h"
#include "speech/recogniser.h"

using namespace quern;
using namespace quern::api;

struct quern_speech_model {
  std::string architecture;
  std::unique_ptr<const Recogniser> recogniser;
  std::vector<std::string> languages;
  std::vector<const char*> language_pointers;
};

namespace {

QUERN_ENDS_WITH(quern_speech_model_info, language_count);
QUERN_ENDS_WITH(quern_audio, sample_rate);
QUERN_ENDS_WITH(quern_segment, no_speech_probability);
QUERN_ENDS_WITH(quern_transcribe_options, on_segment);

template <class T>
T in_range(T value, T most, const char* name) {
  if (!(value >= 0 && value <= most)) {
    fail(Code::invalid_argument, "options.{} is {}: set it from 0 to {}", name, value, most);
  }
  return value;
}

TranscribeOptions options_from(const quern_transcribe_options& given) {
  check_flags(given.flags, QUERN_SPEECH_TRANSLATE | QUERN_SPEECH_NO_TIMESTAMPS | QUERN_SPEECH_NO_FALLBACK |
                               QUERN_SPEECH_PREVIOUS_TEXT);
  return {.language = std::string(or_empty(given.language)),
          .translate = (given.flags & QUERN_SPEECH_TRANSLATE) != 0,
          .timestamps = (given.flags & QUERN_SPEECH_NO_TIMESTAMPS) == 0,
          .beam = std::max(in_range(given.beam, 16, "beam"), 1),
          .batch = std::max(in_range(given.batch, 64, "batch"), 1),
          .temperature = static_cast<float>(in_range(given.temperature, 1.0, "temperature")),
          .fallback = (given.flags & QUERN_SPEECH_NO_FALLBACK) == 0,
          .use_previous_text = (given.flags & QUERN_SPEECH_PREVIOUS_TEXT) != 0,
          .prompt = std::string(or_empty(given.prompt)),
          .seed = given.seed,
          .threads = resolve_thread_count(given.threads)};
}

std::unique_ptr<AudioStream> stream_of(const quern_audio& given, int rate, const Reporter& reporter) {
  if ((given.path != nullptr) + (given.bytes != nullptr) + (given.read != nullptr) +
          (given.samples != nullptr) !=
      1) {
    fail(Code::invalid_argument,
         "the audio needs one of `path`, `bytes`, `read` and `samples`: set just one");
  }
  const std::string name = given.name != nullptr   ? given.name
                           : given.path != nullptr ? given.path
                                                   : "the audio";
  if (given.samples != nullptr)
    return open_audio({given.samples, given.sample_count}, given.sample_rate, rate, name);
  InputSource source{.name = name};
  if (given.path != nullptr) source.path = given.path;
  if (given.bytes != nullptr) source.bytes = {static_cast<const char*>(given.bytes), given.length};
  if (given.read != nullptr) {
    source.read = [given, name](std::span<char> bytes) {
      const int64_t count = given.read(given.user, bytes.data(), bytes.size());
      if (count < 0 || count > std::ssize(bytes)) {
        fail(Code::io, "cannot read {}: `read` returned {} when asked for up to {} bytes", name, count,
             bytes.size());
      }
      return static_cast<size_t>(count);
    };
  }
  return open_audio(std::move(source), rate, reporter);
}

void transcribe(const quern_speech_model* model, const quern_audio* audio,
                const quern_transcribe_options* options) {
  const Recogniser& recogniser = *required(model, "model")->recogniser;
  const auto given = read_struct(options, "options");
  required(given.on_segment, "options.on_segment");
  const TranscribeOptions ours = options_from(given);
  const Reporter reporter = reporter_from(given.reporter);
  const auto pass_on = [&](const Segment& segment) {
    const quern_segment theirs{.size = sizeof theirs,
                               .start = segment.start,
                               .end = segment.end,
                               .text = segment.text.c_str(),
                               .language = segment.language.c_str(),
                               .tokens = segment.tokens.data(),
                               .token_count = segment.tokens.size(),
                               .temperature = segment.temperature,
                               .average_log_probability = segment.average_log_probability,
                               .no_speech_probability = segment.no_speech_probability};
    if (given.on_segment(given.user, &theirs) == 0) fail(Code::cancelled, "transcribing: cancelled");
  };
  const auto stream =
      stream_of(read_struct(required(audio, "audio"), "audio"), recogniser.sample_rate(), reporter);
  recogniser.transcribe(*stream, ours, pass_on, reporter);
}

}  // namespace

quern_status quern_speech_model_load(const quern_runtime* runtime, const quern_source* source,
                                     const quern_model_options* options, quern_speech_model** model,
                                     quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(model, "model");
    const auto given = read_struct(options, "options");
    const Reporter reporter = reporter_from(given.reporter);
    const TensorSource& tensors = *required(source, "source")->tensors();
    require_task(tensors, Task::speech);
    Target target = required(runtime, "runtime")->registry.open(or_empty(given.device), gpu_options(given));
    quern_speech_model loaded{tensors.metadata().string("general.architecture").value_or("")};
    LoadRecogniser* load = loaded.architecture == "whisper" ? load_whisper : load_parakeet;
    loaded.recogniser = load(std::move(target), tensors, vocabulary_of(*source, reporter),
                             resolve_thread_count(given.threads), reporter);
    loaded.languages = loaded.recogniser->languages();
    for (const std::string& code : loaded.languages) loaded.language_pointers.push_back(code.c_str());
    result = new quern_speech_model(std::move(loaded));
  });
}

void quern_speech_model_free(quern_speech_model* model) { delete model; }

quern_status quern_speech_model_get_info(const quern_speech_model* model, quern_speech_model_info* info,
                                         quern_error** error) {
  return guarded(error, [&] {
    const quern_speech_model& loaded = *required(model, "model");
    const DeviceInfo& device = loaded.recogniser->target().info();
    write_struct(info,
                 {.architecture = loaded.architecture.c_str(),
                  .device = device.name.c_str(),
                  .device_description = device.description.c_str(),
                  .device_variant = device.variant.c_str(),
                  .sample_rate = loaded.recogniser->sample_rate(),
                  .languages = loaded.language_pointers.data(),
                  .language_count = loaded.languages.size()},
                 "info");
  });
}

quern_status quern_speech_model_ping(const quern_speech_model* model, quern_error** error) {
  return guarded(error, [&] { required(model, "model")->recogniser->target().ping(); });
}

quern_status quern_transcribe(const quern_speech_model* model, const quern_audio* audio,
                              const quern_transcribe_options* options, quern_error** error) {
  return guarded(error, [&] { transcribe(model, audio, options); });
}
