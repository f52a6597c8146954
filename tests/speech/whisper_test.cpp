#include <cmath>
#include <map>
#include <numeric>

#include "speech/whisper_logits.h"
#include "speech/whisper_pages.h"
#include "speech/whisper_prompt.h"
#include "speech/whisper_recording.h"
#include "support/helpers.h"

namespace quern {
namespace {

using Tokens = std::vector<int32_t>;

// A cache whose cells hold the tokens that they were computed from.
class PretendCache {
 public:
  explicit PretendCache(int beams) : pages_(beams, 448) {}

  // Returns how many tokens were fed.
  size_t step(const std::vector<Tokens>& beams) {
    const BeamPages::Plan plan = pages_.plan(std::vector<TokenSpan>(beams.begin(), beams.end()));
    const auto cell = [&](int32_t beam, int32_t position) -> Tokens& {
      return cells_[plan.tables[beam][position / 64] * 64 + position % 64];
    };
    Tokens ended;
    for (const auto [beam, position] : plan.feeds) {
      Tokens seen = position == 0 ? Tokens() : cell(beam, position - 1);
      seen.push_back(beams[beam][position]);
      cell(beam, position) = seen;
      if (position + 1 == std::ssize(beams[beam])) ended.push_back(beam);
    }
    Tokens all(beams.size());
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(ended, all);
    for (const int32_t beam : all) {
      for (int32_t position = 0; position < std::ssize(beams[beam]); ++position) {
        if (cell(beam, position) == Tokens(beams[beam].begin(), beams[beam].begin() + position + 1)) continue;
        ADD_FAILURE() << "beam " << beam << " has a stale position " << position;
        return 0;
      }
    }
    return plan.feeds.size();
  }

 private:
  BeamPages pages_;
  std::map<int32_t, Tokens> cells_;
};

TEST(BeamPages, EveryBeamSeesItsOwnPastThroughForksAndRestarts) {
  std::mt19937 random(1);
  PretendCache cache(4);
  for (const size_t prompt : {3, 63, 64, 120, 5}) {
    std::vector<Tokens> beams = {Tokens(prompt, 7)};
    for (int step = 0; step < 75 && !HasFailure(); ++step) {
      cache.step(beams);
      std::vector<Tokens> next(4);
      for (int32_t beam = 0; beam < 4; ++beam) {
        next[beam] = beams[(random() % 8 == 0 ? random() : beam) % beams.size()];
        next[beam].push_back(static_cast<int32_t>(random() % 3));
      }
      beams = next;
    }
  }
}

TEST(BeamPages, AForkFeedsOnlyWhatDiffers) {
  PretendCache cache(2);
  const auto after_prompt = [](Tokens tokens) {
    tokens.insert(tokens.begin(), 130, 7);
    return tokens;
  };
  EXPECT_EQ(cache.step({after_prompt({})}), 130);
  EXPECT_EQ(cache.step({after_prompt({1}), after_prompt({2})}), 1 + 3);
  EXPECT_EQ(cache.step({after_prompt({2, 3}), after_prompt({1, 3})}), 1 + 1);
  EXPECT_EQ(cache.step({after_prompt({1, 3, 4}), after_prompt({1, 3, 5})}), 1 + 3);
}

TEST(WhisperLogits, LogSumExpMatchesDoubles) {
  std::mt19937 random(2);
  for (const size_t count : {1, 15, 16, 51865}) {
    std::vector<float> logits(count);
    for (float& logit : logits) logit = static_cast<float>(random() % 200000) / 1000 - 150;
    if (count > 1) logits[1] = -INFINITY;
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit);
    EXPECT_NEAR(log_sum_exp(logits), std::log(sum), 2e-5);
    EXPECT_EQ(most_likely(logits), std::ranges::max_element(logits) - logits.begin());
  }
}

TEST(WhisperLogits, RefusesWhatIsNotFinite) {
  for (const float odd : {NAN, INFINITY}) {
    std::vector<float> logits(40, 1);
    logits[3] = odd;
    EXPECT_THAT(failure_of(Code::bad_file, [&] { log_sum_exp(logits); }), testing::HasSubstr("not finite"));
  }
}

TEST(WhisperLogits, SamplesInProportion) {
  std::vector<float> logits(1000, -INFINITY);
  logits[3] = logits[999] = 0;
  logits[600] = std::log(8.0F) / 2;
  std::map<int32_t, int> counts;
  for (int draw = 0; draw < 100; ++draw) ++counts[sample(logits, 0.5F, (draw + 0.5) / 100)];
  EXPECT_EQ(counts, (std::map<int32_t, int>{{3, 10}, {600, 80}, {999, 10}}));
}

TEST(WhisperPrompt, TheCallersTextOutlastsTheTranscript) {
  WhisperPrompt prompt(Tokens{1, 2}, 5);
  prompt.add_transcript(Tokens{3, 4});
  prompt.add_transcript(Tokens{5, 6, 7});
  EXPECT_EQ(prompt.tokens(), (Tokens{1, 2, 5, 6, 7}));
  prompt.forget_transcript();
  EXPECT_EQ(prompt.tokens(), (Tokens{1, 2}));

  WhisperPrompt full(Tokens{1, 2, 3}, 2);
  full.add_transcript(Tokens{4});
  EXPECT_EQ(full.tokens(), (Tokens{2, 3}));
}

// A constant offset, with a tone in the second half of every second.
struct Beeps : AudioStream {
  int64_t total = 16000 * 3 + 8;
  int64_t position = 0;

  size_t read(std::span<float> samples) override {
    size_t count = 0;
    for (; count < samples.size() && position < total; ++count, ++position) {
      samples[count] = 0.25F + (position % 16000 < 8000 ? 0 : position % 2 == 0 ? 0.1F : -0.1F);
    }
    return count;
  }
  std::optional<int64_t> length() const override { return std::nullopt; }
};

TEST(Recording, KeepsItsTimelineAsItForgets) {
  Beeps beeps;
  Recording recording(beeps);
  EXPECT_EQ(recording.reach(200), 200);
  EXPECT_EQ(beeps.position, 32000);
  const MelSpectrogram mel({});
  const std::vector<float> features = recording.features({100, 200}, 150, mel, 1);
  recording.forget_before(100);
  EXPECT_EQ(recording.reach(1000), 301);
  EXPECT_EQ(recording.features({100, 200}, 150, mel, 1), features);
  EXPECT_EQ(recording.first_sound({100, 301}), 150);
  EXPECT_EQ(recording.best_pause({150, 300}), 235);
  EXPECT_TRUE(recording.is_steady({150, 200}));
  EXPECT_FALSE(recording.is_steady({150, 250}));
  EXPECT_EQ(recording.seconds_at(301), 3.0005);
}

}  // namespace
}  // namespace quern
