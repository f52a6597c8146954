#include "generation/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "engine/likeliest.h"
#include "support/helpers.h"

namespace quern {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr float infinity = std::numeric_limits<float>::infinity();

// The definitions, by a full sort and the maths library's exp.
int32_t plain_choice(const std::vector<float>& logits, const SamplerOptions& options, double share) {
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::sort(ids, {}, [&](int32_t id) { return std::pair(-logits[id], id); });
  const double largest = logits[ids.front()];
  const auto weight = [&](int32_t id, double temperature) {
    return std::exp((logits[id] - largest) / temperature);
  };
  const auto first_to_reach = [&](double part, double temperature) {
    std::vector<double> sums;
    sums.reserve(ids.size());
    for (const int32_t id : ids) sums.push_back((sums.empty() ? 0 : sums.back()) + weight(id, temperature));
    return std::ranges::lower_bound(sums, part * sums.back()) - sums.begin();
  };
  if (options.top_k > 0) ids.resize(std::min<size_t>(ids.size(), options.top_k));
  if (options.top_p < 1) ids.resize(first_to_reach(options.top_p, 1) + 1);
  std::erase_if(ids, [&](int32_t id) { return weight(id, 1) < options.min_p; });
  std::ranges::sort(ids);
  return ids[first_to_reach(share, options.temperature)];
}

std::set<int32_t> reachable(const SamplerOptions& options, const std::vector<float>& logits) {
  Sampler sampler(options);
  std::set<int32_t> seen;
  for (int draw = 0; draw < 500; ++draw) {
    std::vector<float> copy = logits;
    seen.insert(sampler.choose(copy, {}));
  }
  return seen;
}

TEST(Sampler, AgreesWithThePlainDefinitions) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto pick = [&](auto... values) { return std::array{values...}[random() % sizeof...(values)]; };
  for (uint64_t seed = 0; seed < 600; ++seed) {
    std::vector<float> logits(pick(1, 2, 15, 16, 17, 100, 1023, 1025, 3000));
    const float step = pick(0.001F, 0.05F, 1.0F);  // coarse steps make ties
    std::normal_distribution<float> normal(0, pick(0.5F, 3.0F, 20.0F));
    for (float& logit : logits) logit = step * std::round(normal(random) / step);
    const SamplerOptions options{.top_k = pick(0, 0, 2, 40, 1024, 5000),
                                 .top_p = pick(1.0F, 0.95F, 0.53F, 0.011F),
                                 .min_p = pick(0.0F, 0.05F, 0.7F),
                                 .temperature = pick(0.1F, 0.8F, 1.0F, 5.0F),
                                 .seed = seed};
    const double share = static_cast<double>(std::mt19937_64(seed)() >> 11) * 0x1p-53;
    EXPECT_EQ(Sampler(options).choose(logits, {}), plain_choice(logits, options, share)) << "seed " << seed;
  }
}

TEST(Sampler, GreedyTakesTheFirstOfTheLargestWhereverItLies) {
  for (const int32_t size : {1, 1023, 1024, 1025, 4097, 151936}) {
    for (const int32_t best : {0, size / 2, size - 1}) {
      std::vector<float> logits(size, -5);
      logits[best] = logits.back() = -1;
      EXPECT_EQ(Sampler({}).choose(logits, {}), best);
    }
  }
}

// The C++ standard gives this generator's 10,000th output, 9981545732273789042, which is 0.541 of 2^64.
TEST(Sampler, DrawsFromTheStandardGenerator) {
  Sampler sampler({.temperature = 1, .seed = std::mt19937_64::default_seed});
  std::vector<float> logits(1000);
  for (int draw = 1; draw < 10000; ++draw) sampler.choose(std::span(logits).first(2), {});
  EXPECT_EQ(sampler.choose(logits, {}), 541);
}

TEST(Sampler, PenalisesTheTokensInItsWindow) {
  const std::vector<int32_t> history = {3, 0, 1, 0};
  SamplerOptions options{
      .penalty_window = 3, .repeat_penalty = 2, .frequency_penalty = 0.5, .presence_penalty = 1};
  std::vector<float> logits = {8, -2, 3, 2.5};
  EXPECT_EQ(Sampler(options).choose(logits, history), 2);
  EXPECT_THAT(logits, ElementsAre(2, -5.5, 3, 2.5));

  options.penalty_window = -1;
  logits = {8, -2, 3, 2.5};
  Sampler(options).choose(logits, history);
  EXPECT_THAT(logits, ElementsAre(2, -5.5, 3, -0.25));
}

TEST(Sampler, ExtremesStillGiveTheRightTokens) {
  const std::vector<float> logits = {-infinity, 1, 3e38, -3e38, 3e38};
  EXPECT_THAT(reachable({.temperature = 1e-45}, logits), ElementsAre(2, 4));
  EXPECT_THAT(reachable({.temperature = 3e38}, logits), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(reachable({.top_p = 1e-45, .temperature = 1}, logits), ElementsAre(2));
  EXPECT_THAT(reachable({.min_p = 1, .temperature = 1}, logits), ElementsAre(2, 4));
  std::vector<float> boosted = {1e30, 2e30};
  EXPECT_EQ(Sampler({.repeat_penalty = 1e-30}).choose(boosted, std::vector{0}), 0);
}

TEST(Sampler, LogitsThatAreNotNumbersAreAnError) {
  for (const float temperature : {0.0F, 1.0F}) {
    Sampler sampler({.temperature = temperature});
    for (const float bad : {std::nanf(""), -std::nanf(""), infinity}) {
      for (const size_t index : {0, 17, 1024, 2050}) {
        std::vector<float> logits(2051);
        logits[index] = bad;
        EXPECT_THAT(failure_of(Code::bad_file, [&] { sampler.choose(logits, {}); }), HasSubstr("NaN"));
      }
    }
    std::vector<float> masked(40, -infinity);
    failure_of(Code::bad_file, [&] { sampler.choose(masked, {}); });
  }
}

TEST(Sampler, NamesAnOptionThatIsOutOfRange) {
  const std::pair<SamplerOptions, const char*> cases[] = {
      {{.penalty_window = -2}, "penalty_window"},
      {{.repeat_penalty = -1}, "repeat_penalty"},
      {{.frequency_penalty = infinity}, "frequency_penalty"},
      {{.presence_penalty = std::nanf("")}, "presence_penalty"},
      {{.top_k = -1}, "top_k"},
      {{.top_p = 1.5}, "top_p"},
      {{.min_p = 2}, "min_p"},
      {{.temperature = -1}, "temperature"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(failure_of(Code::invalid_argument, [&] { Sampler{bad.first}; }), HasSubstr(bad.second));
  }
}

int32_t choose_from_likeliest(Sampler& sampler, const std::vector<float>& logits, int64_t count,
                              const std::vector<int32_t>& history) {
  std::vector<int32_t> tokens(count);
  find_likeliest(logits, tokens);
  std::vector<float> theirs(count);
  std::ranges::transform(tokens, theirs.begin(), [&](int32_t token) { return logits[token]; });
  return sampler.choose_among(tokens, theirs, history);
}

TEST(Sampler, TheLikeliestFewGiveTheSameChoicesAsAllTheLogits) {
  std::minstd_rand random(1);
  const auto one_of = [&](auto... values) { return std::array{values...}[random() % sizeof...(values)]; };
  int few = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    const SamplerOptions options = {.penalty_window = one_of(0, 5, 64, -1),
                                    .repeat_penalty = one_of(1.0F, 1.0F, 1.1F, 9.0F, 0.2F),
                                    .frequency_penalty = one_of(0.0F, 0.0F, 0.0F, 0.7F, -3.0F),
                                    .presence_penalty = one_of(0.0F, 0.0F, 0.0F, 8.0F, -8.0F),
                                    .top_k = one_of(0, 1, 2, 7, 20, 32, 33),
                                    .top_p = one_of(1.0F, 0.9F),
                                    .min_p = one_of(0.0F, 0.05F),
                                    .temperature = one_of(0.0F, 0.8F, 5.0F),
                                    .seed = seed};
    Sampler of_all(options);
    Sampler of_few(options);
    // The logits repeat, so the penalties fall on the likeliest tokens; and many are equal.
    std::vector<float> logits(200);
    for (float& logit : logits)
      logit = random() % 9 == 0 ? -infinity : static_cast<float>(random() % 40) / 4 - 8;
    std::vector<int32_t> history = {3, 199, 3};
    for (int step = 0; step < 25; ++step) {
      std::vector<float> copy = logits;
      const int32_t expected = of_all.choose(copy, history);
      const std::optional<int64_t> needed = of_few.likeliest_needed(history, 32);
      few += needed ? 1 : 0;
      ASSERT_LE(needed.value_or(0), 32);
      ASSERT_EQ(needed ? choose_from_likeliest(of_few, logits, *needed, history)
                       : of_few.choose(copy = logits, history),
                expected)
          << "seed " << seed << ", step " << step;
      history.push_back(expected);
    }
  }
  EXPECT_GT(few, 4000);
}

TEST(Sampler, DamagedLogitsShowAmongTheLikeliest) {
  Sampler sampler({.top_k = 2, .temperature = 1});
  for (const std::vector<float>& logits :
       {std::vector{1.0F, 2.0F, std::nanf("")}, {1, 2, infinity}, {-infinity, -infinity, -infinity}}) {
    EXPECT_THAT(failure_of(Code::bad_file, [&] { choose_from_likeliest(sampler, logits, 2, {}); }),
                HasSubstr("NaN or infinite"));
  }
}

}  // namespace
}  // namespace quern
