#include "engine/likeliest.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/helpers.h"

namespace quern {
namespace {

TEST(Likeliest, IsTheStartOfAStableSort) {
  std::minstd_rand random(1);
  for (const float odd : {0.0F, -0.0F, INFINITY, -INFINITY, NAN}) {
    for (const int size : {1, 15, 130, 3000}) {
      std::vector<float> logits(size);
      for (float& logit : logits) {
        logit = static_cast<float>(random() % 200) - 100;
        if (random() % 40 == 0) logit = std::isnan(odd) && random() % 2 == 0 ? INFINITY : odd;
      }
      std::vector<int32_t> sorted(size);
      std::iota(sorted.begin(), sorted.end(), 0);
      std::ranges::stable_sort(sorted, {}, [&](int32_t id) {
        return std::isnan(logits[id]) ? std::pair(0, 0.0F) : std::pair(1, -logits[id]);
      });
      for (const int count : {1, 2, 40, size}) {
        std::vector<int32_t> found(std::min(count, size));
        find_likeliest(logits, found);
        EXPECT_EQ(found, std::vector(sorted.begin(), sorted.begin() + std::ssize(found)))
            << count << " of " << size << " with " << odd;
      }
    }
  }
}

}  // namespace
}  // namespace quern
