// The parts that architectures are made of.
#pragma once

#include "ir/builder.h"
#include "models/model_file.h"

namespace quern {

using ir::Value;

// As Linear has it.
Value linear(Value x, const Scope& w, int64_t outputs);
// The scope's "weight", plus its "bias" if the file has one. The weight is [outputs, taps x channels /
// groups].
Value conv(Value x, const Scope& w, int64_t outputs, const ir::Window& window, int64_t groups = 1);
// The scope's "filter", [taps, channels], plus its "bias" if the file has one.
Value depthwise_conv(Value x, const Scope& w, const ir::Window& window);
Value rms_norm(Value x, const Scope& w, float epsilon);
Value layer_norm(Value x, const Scope& w, float epsilon);
// [..., heads x size] -> [..., heads, size]
Value split_heads(Value x, int64_t heads);

// activation(x "ffn_gate") x "ffn_up", through "ffn_down". Their names end in `suffix`.
Value gated_mlp(Value x, const Scope& w, int64_t hidden, Value (*activation)(Value),
                const std::string& suffix = "");
// A layer's result, plus its control vector if it has been given one.
Value steered(Value x, const Scope& w);

// A model's table of token embeddings, and the product that turns its last state into logits.
class Embeddings {
 public:
  Embeddings(const Scope& w, int64_t width);

  Value embed(Value token_ids) const { return gather(table_, token_ids); }
  Value logits(Value x) const;
  int64_t vocabulary() const { return vocabulary_; }

 private:
  Scope w_;
  int64_t vocabulary_;
  Value table_;
};

// The layers' count, which a damaged file must not make huge.
int64_t layer_count(const ModelFile& file);

}  // namespace quern
