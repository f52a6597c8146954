#include "speech/whisper_pages.h"

#include <algorithm>

#include "base/numbers.h"
#include "ir/type.h"

namespace quern {

BeamPages::BeamPages(int64_t beams, int64_t positions)
    : beams_(beams), contents_(beams * divide_up(positions, ir::page_tokens)) {}

void BeamPages::clear() {
  for (std::vector<int32_t>& content : contents_) content.clear();
}

BeamPages::Plan BeamPages::plan(std::span<const TokenSpan> beams) {
  Plan plan;
  plan.tables.resize(beams.size());
  for (int64_t first = 0; first < std::ssize(beams[0]); first += ir::page_tokens)
    plan_page(beams, first, plan);
  return plan;
}

void BeamPages::plan_page(std::span<const TokenSpan> beams, int64_t first_position, Plan& plan) {
  const int64_t length = std::ssize(beams[0]);
  const int64_t end = std::min(first_position + ir::page_tokens, length);
  const int64_t first_page = first_position / ir::page_tokens * beams_;

  struct Match {
    int32_t beam = 0;
    int32_t page = -1;
    int64_t common = 0;
  };
  std::vector<Match> matches;
  std::vector<int32_t> owners(beams.size());  // the first beam that needs the same page
  for (int32_t beam = 0; beam < std::ssize(beams); ++beam) {
    const TokenSpan wanted = beams[beam].first(end);
    int32_t& owner = owners[beam] = end == length ? beam : 0;
    while (!std::ranges::equal(beams[owner].first(end), wanted)) ++owner;
    for (int64_t page = first_page; owner == beam && page < first_page + beams_; ++page) {
      const int64_t common = std::ranges::mismatch(wanted, contents_[page]).in1 - wanted.begin();
      matches.push_back({beam, static_cast<int32_t>(page), std::max(common, first_position)});
    }
  }

  std::ranges::stable_sort(matches, std::greater(), &Match::common);
  std::vector<Match> chosen(beams.size());
  for (const Match& match : matches) {
    if (chosen[match.beam].page < 0 && std::ranges::count(chosen, match.page, &Match::page) == 0) {
      chosen[match.beam] = match;
    }
  }

  for (int32_t beam = 0; beam < std::ssize(beams); ++beam) {
    const Match& match = chosen[owners[beam]];
    plan.tables[beam].push_back(match.page);
    const int64_t kept = std::min(match.common, length - 1);
    if (owners[beam] != beam || kept == end) continue;
    for (int64_t position = kept; position < end; ++position)
      plan.feeds.push_back({beam, static_cast<int32_t>(position)});
    contents_[match.page].assign(beams[beam].begin(), beams[beam].begin() + end);
  }
}

}  // namespace quern
