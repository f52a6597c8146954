// A matrix with all that a file may keep beside it: a bias, a scale, and an adapter's low-rank pair.
#pragma once

#include <optional>

#include "models/model_file.h"

namespace quern {

// The same stored values in another order, or some of them.
ir::Weight viewed(const ir::Weight& weight, const ir::Op& op);

// Its outputs can be cut and reordered, which happens as it loads and so costs nothing in a run.
class Linear {
 public:
  // With `experts`, a stack of so many.
  Linear(const Scope& w, int64_t outputs, int64_t inputs, int64_t experts = 0);

  int64_t outputs() const { return weight_.shape.end()[-2].constant; }
  Linear part(int64_t first, int64_t count) const;
  // Of each run of 2 x `size` outputs, the first half or the second.
  Linear half_of_each(int64_t size, int64_t which) const;
  // In each run of `size` of a head's outputs, i and i + size / 2 become neighbours.
  Linear paired(int64_t heads, int64_t size) const;

  ir::Value operator()(ir::Value x) const { return product(x, {}); }
  // x is [tokens, 1 or k, inputs].
  ir::Value operator()(ir::Value x, ir::Value picks) const { return product(x, picks); }

 private:
  // `op` sees [experts or 1, the outputs as `extents`, inputs].
  Linear rearranged(const std::vector<int64_t>& extents, const ir::Op& op, int64_t count) const;
  ir::Value product(ir::Value x, std::optional<ir::Value> picks) const;

  ModelFile* file_;
  int64_t experts_;
  ir::Weight weight_;
  std::optional<ir::Weight> bias_, scale_;
  std::optional<ir::Weight> down_, up_;  // the adapter's
};

}  // namespace quern
