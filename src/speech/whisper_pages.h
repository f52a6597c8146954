// The self-attention cache of one window's beams. A page cannot be copied, so each remembers the tokens that
// it was computed from. Beams share the pages on which they agree. Where they differ, each takes over the
// page most like its own, and feeds its tokens again from the first that differs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern {

using TokenSpan = std::span<const int32_t>;

class BeamPages {
 public:
  struct Feed {
    int32_t beam;
    int32_t position;
  };
  struct Plan {
    std::vector<std::vector<int32_t>> tables;  // of each beam, with pages counted from 0
    std::vector<Feed> feeds;  // each needs only earlier ones; they hold the beams' last tokens, in order
  };

  BeamPages(int64_t beams, int64_t positions);

  int64_t page_count() const { return std::ssize(contents_); }
  void clear();
  // The beams have one length. The caller must feed all that the plan says, or clear().
  Plan plan(std::span<const TokenSpan> beams);

 private:
  void plan_page(std::span<const TokenSpan> beams, int64_t first_position, Plan& plan);

  int64_t beams_;
  std::vector<std::vector<int32_t>> contents_;  // of each page: all tokens from position 0 to its last
};

}  // namespace quern
