// What the layers of most language models share.
#pragma once

#include <functional>

#include "models/rotary.h"

namespace quern {

struct Heads {
  explicit Heads(const ModelFile& file, int64_t layer = 0);

  int64_t queries, keys, size;
};

// From "attn_q", "attn_k" and "attn_v", or from "attn_qkv".
struct Projections {
  Linear queries, keys, values;

  // A head's queries may come with as many gates.
  static Projections of(const Scope& w, const Heads& heads, int64_t width, bool has_gates = false);
};

struct Experts {
  explicit Experts(const ModelFile& file);

  // Each token goes through those that have its largest logits. activation(gate, up) is by default silu(gate)
  // x up.
  Value apply(Value x, Value logits, const Scope& w,
              const std::function<Value(Value, Value)>& activation = {}) const;

  int64_t count;  // 0 in a dense model
  int64_t used, hidden;
  bool normalised;  // the picked weights add up to 1
};

}  // namespace quern
