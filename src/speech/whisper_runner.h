// Runs Whisper's graph for a few windows at once, each with a few beams.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/whisper.h"
#include "runtime/instance.h"
#include "runtime/workload.h"
#include "speech/whisper_pages.h"

namespace quern {

// The continuations of one window, all of one length.
struct Beams {
  int window = 0;
  std::vector<TokenSpan> tokens;
};

// Makes the runs' inputs, and keeps track of what the caches hold after them.
class WhisperRuns {
 public:
  WhisperRuns(const WhisperInfo& info, int windows, int beams);

  const std::vector<int64_t>& bounds() const { return bounds_; }
  // `features` is [frames, bands].
  RunData encode(int window, std::vector<float> features);
  // Together, these give a row of logits for each beam's last token, in order.
  std::vector<RunData> decode(std::span<const Beams> windows);

 private:
  RunData empty_run() const;

  int64_t audio_positions_;
  int64_t audio_pages_;  // of each window
  std::vector<BeamPages> pages_;
  std::vector<int64_t> bounds_;
};

class WhisperRunner {
 public:
  WhisperRunner(std::shared_ptr<const Program> program, const WhisperInfo& info, int windows, int beams,
                int threads);

  // `encoded` is for a graph that shows the encoder's result.
  void encode(int window, std::vector<float> features, float* encoded = nullptr);
  // The logits that follow each beam, in order. The caller may change them; they last until the next call.
  std::span<float> decode(std::span<const Beams> windows);

 private:
  void run(const RunData& data, float* logits, float* encoded);

  int64_t token_count_;
  WhisperRuns runs_;
  Instance instance_;
  std::vector<float> logits_;
};

}  // namespace quern
