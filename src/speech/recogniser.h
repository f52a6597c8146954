// Speech to text, whatever the architecture.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audio/audio_stream.h"
#include "base/reporter.h"
#include "formats/tensor_source.h"
#include "runtime/target.h"
#include "runtime/workload.h"
#include "text/tokenizer.h"

namespace quern {

// A model fails for an option that it cannot honour.
struct TranscribeOptions {
  std::string language;  // a code such as "en", or an English name; empty: detected
  bool translate = false;
  bool timestamps = true;  // without them, a segment is a whole window
  int beam = 1;
  int batch = 1;          // windows decoded together; above 1, none sees the text before it
  float temperature = 0;  // of the first attempt
  bool fallback = true;   // to higher temperatures, when a window's text repeats itself or is unlikely
  bool use_previous_text = false;  // as the next window's prompt
  std::string prompt;
  uint64_t seed = 0;
  int threads = 0;
};

struct Segment {
  double start = 0;  // in seconds, on the recording's own timeline
  double end = 0;
  std::string text;  // valid UTF-8, with no space at either end
  std::vector<int32_t> tokens;
  std::string language;  // empty if the model has no notion of it
  float temperature = 0;
  float average_log_probability = 0;
  float no_speech_probability = 0;
};

// Immutable: any number of threads may transcribe at once.
class Recogniser {
 public:
  virtual ~Recogniser() = default;
  virtual const Target& target() const = 0;
  virtual int sample_rate() const = 0;
  // Codes; none if the model has no notion of them.
  virtual std::vector<std::string> languages() const = 0;
  // Gives segments in order, as they become certain, in memory that does not grow with the audio. Progress
  // is in milliseconds.
  virtual void transcribe(AudioStream& audio, const TranscribeOptions& options,
                          const std::function<void(const Segment&)>& on_segment,
                          const Reporter& reporter) const = 0;
};

// Each architecture has these two. A workload reads no tensor data, and fails as loading would.
using LoadRecogniser = std::unique_ptr<Recogniser>(Target target, const TensorSource& source,
                                                   Vocabulary vocabulary, int threads,
                                                   const Reporter& reporter);
using SpeechWorkload = Workload(const TensorSource& source);

LoadRecogniser load_whisper, load_parakeet;
SpeechWorkload whisper_workload, parakeet_workload;

}  // namespace quern
