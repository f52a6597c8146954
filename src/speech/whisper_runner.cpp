#include "speech/whisper_runner.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/numbers.h"

namespace quern {
namespace {

constexpr int64_t most_tokens = 256;  // of a run

void add(RunData& run, int input, int64_t value) {
  run.inputs[input].indices.push_back(static_cast<int32_t>(value));
}

}  // namespace

WhisperRuns::WhisperRuns(const WhisperInfo& info, int windows, int beams)
    : audio_positions_(info.audio_positions),
      audio_pages_(divide_up(audio_positions_, ir::page_tokens)),
      pages_(windows, BeamPages(beams, info.text_positions)),
      bounds_(whisper::symbol_count) {
  bounds_[decoder::tokens] = most_tokens;
  bounds_[decoder::output_rows] = windows * beams;
  bounds_[decoder::cache_pages] = bounds_[decoder::table_entries] = windows * pages_[0].page_count();
  // One window's rows already fill any device, and more would multiply the scratch memory.
  bounds_[whisper::windows] = 1;
  bounds_[whisper::audio_pages] = windows * audio_pages_;
}

RunData WhisperRuns::empty_run() const {
  RunData run = {"", std::vector<int64_t>(whisper::symbol_count), std::vector<Array>(whisper::input_count)};
  run.sizes[decoder::cache_pages] = bounds_[decoder::cache_pages];
  run.sizes[whisper::audio_pages] = bounds_[whisper::audio_pages];
  std::vector<int32_t>& table = run.inputs[whisper::audio_page_table].indices;
  table.resize(bounds_[whisper::audio_pages]);
  std::iota(table.begin(), table.end(), 0);
  return run;
}

RunData WhisperRuns::encode(int window, std::vector<float> features) {
  pages_[window].clear();
  RunData run = empty_run();
  run.sizes[whisper::windows] = 1;
  run.inputs[whisper::features].floats = std::move(features);
  for (int64_t position = 0; position < audio_positions_; ++position) {
    add(run, whisper::audio_slots, window * audio_pages_ * ir::page_tokens + position);
  }
  return run;
}

std::vector<RunData> WhisperRuns::decode(std::span<const Beams> windows) {
  std::vector<RunData> runs;
  std::vector<int32_t> table;
  for (const auto& [window, beams] : windows) {
    const BeamPages::Plan plan = pages_[window].plan(beams);
    const int64_t first_entry = std::ssize(table);
    for (const std::vector<int32_t>& pages : plan.tables) {
      for (const int32_t page : pages)
        table.push_back(static_cast<int32_t>(window * pages_[0].page_count() + page));
    }
    for (const auto [beam, position] : plan.feeds) {
      if (runs.empty() || runs.back().sizes[decoder::tokens] == most_tokens) runs.push_back(empty_run());
      RunData& run = runs.back();
      const int64_t start = first_entry + beam * std::ssize(plan.tables[beam]);
      add(run, decoder::token_ids, beams[beam][position]);
      add(run, decoder::positions, position);
      add(run, decoder::slots,
          table[start + position / ir::page_tokens] * ir::page_tokens + position % ir::page_tokens);
      add(run, decoder::table_starts, start);
      add(run, whisper::audio_positions, audio_positions_ - 1);
      add(run, whisper::audio_table_starts, window * audio_pages_);
      if (position + 1 == std::ssize(beams[beam])) {
        add(run, decoder::output_tokens, run.sizes[decoder::tokens]);
        ++run.sizes[decoder::output_rows];
      }
      ++run.sizes[decoder::tokens];
    }
  }
  for (RunData& run : runs) {
    run.inputs[decoder::page_table].indices = table;
    run.sizes[decoder::table_entries] = std::ssize(table);
  }
  return runs;
}

WhisperRunner::WhisperRunner(std::shared_ptr<const Program> program, const WhisperInfo& info, int windows,
                             int beams, int threads)
    : token_count_(info.tokens.count),
      runs_(info, windows, beams),
      instance_(std::move(program), runs_.bounds(), threads),
      logits_(token_count_ * windows * beams) {}

void WhisperRunner::run(const RunData& data, float* logits, float* encoded) {
  std::array<const void*, whisper::input_count> inputs = {};
  std::ranges::transform(data.inputs, inputs.begin(), &Array::data);
  const std::array<void*, 2> outputs = {logits, encoded};
  instance_.run(data.sizes, inputs, std::span(outputs).first(instance_.program().graph().outputs().size()));
}

void WhisperRunner::encode(int window, std::vector<float> features, float* encoded) {
  run(runs_.encode(window, std::move(features)), logits_.data(), encoded);
}

std::span<float> WhisperRunner::decode(std::span<const Beams> windows) {
  int64_t written = 0;
  for (const RunData& data : runs_.decode(windows)) {
    run(data, logits_.data() + written, nullptr);
    written += data.sizes[decoder::output_rows] * token_count_;
  }
  return std::span(logits_).first(written);
}

}  // namespace quern
