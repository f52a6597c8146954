#include "text/stop_strings.h"

#include "base/utf8.h"
#include "support/helpers.h"

namespace quern {
namespace {

TEST(StopStrings, StopsInsideOnePushAndAcrossTwo) {
  StopStrings filter({"END"});
  EXPECT_EQ(filter.push("the E"), "the ");
  EXPECT_FALSE(filter.stopped());
  EXPECT_EQ(filter.push("NEN"), "EN");
  EXPECT_EQ(filter.push("D and more"), "");
  EXPECT_TRUE(filter.stopped());
  EXPECT_EQ(filter.push("more"), "");
  EXPECT_EQ(filter.finish(), "");
}

TEST(StopStrings, GivesBackAStopThatNeverCompletes) {
  StopStrings filter({"END"});
  EXPECT_EQ(filter.push("the EN"), "the ");
  EXPECT_EQ(filter.finish(), "EN");
  EXPECT_FALSE(filter.stopped());
}

TEST(StopStrings, RefusesAnEmptyStop) {
  EXPECT_THAT(failure_of(Code::invalid_argument, [] { const StopStrings filter({"a", ""}); }),
              testing::HasSubstr("empty stop string"));
}

// The text before the first stop to end, found by trying every end.
std::optional<std::string> cut_at_stop(const std::string& text, const std::vector<std::string>& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    for (size_t begin = 0; begin < end; ++begin) {
      if (std::ranges::count(stops, text.substr(begin, end - begin)) > 0) return text.substr(0, begin);
    }
  }
  return std::nullopt;
}

size_t longest_partial_stop(const std::string& text, const std::vector<std::string>& stops) {
  size_t longest = 0;
  for (const std::string& stop : stops) {
    for (size_t size = longest; size < stop.size(); ++size) {
      if (text.ends_with(stop.substr(0, size))) longest = size;
    }
  }
  return longest;
}

TEST(StopStrings, StreamedTextEqualsUnstreamedText) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  const auto random_text = [&](size_t characters) {
    const std::vector<std::string> alphabet = {"a", "a", "a", "b", "é", "è"};
    std::string text;
    while (characters-- > 0) text += alphabet[random() % alphabet.size()];
    return text;
  };
  int stopped = 0;
  constexpr int rounds = 3000;
  for (int round = 0; round < rounds; ++round) {
    std::vector<std::string> stops(random() % 4);
    for (std::string& stop : stops) stop = random_text(1 + random() % 6);
    StopStrings filter(stops);
    std::string whole;
    std::string streamed;
    for (int push = 0; push < 8; ++push) {
      const std::string piece = random_text(random() % 5);
      whole += piece;
      const std::string safe = filter.push(piece);
      ASSERT_TRUE(is_valid_utf8(safe));
      streamed += safe;
      if (!filter.stopped()) {
        ASSERT_EQ(whole.size() - streamed.size(), longest_partial_stop(whole, stops));
      }
    }
    const auto expected = cut_at_stop(whole, stops);
    ASSERT_EQ(filter.stopped(), expected.has_value()) << whole;
    ASSERT_EQ(streamed + filter.finish(), expected.value_or(whole)) << whole;
    stopped += expected.has_value();
  }
  EXPECT_GT(stopped, rounds / 4);
  EXPECT_LT(stopped, rounds * 3 / 4);
}

}  // namespace
}  // namespace quern
