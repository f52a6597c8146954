// The parts that architectures are made of.
#pragma once

#include "ir/builder.h"
#include "models/model_file.h"

namespace quern {

using ir::Value;

// The scope's "weight", plus its "bias" if the file has one.
Value linear(Value x, const Scope& w, int64_t outputs);
// Likewise. The weight is [outputs, taps x channels / groups].
Value conv(Value x, const Scope& w, int64_t outputs, const ir::Window& window, int64_t groups = 1);
// The scope's "filter", [taps, channels], plus its "bias" if the file has one.
Value depthwise_conv(Value x, const Scope& w, const ir::Window& window);
Value rms_norm(Value x, const Scope& w, float epsilon);
Value layer_norm(Value x, const Scope& w, float epsilon);
// [..., heads x size] -> [..., heads, size]
Value split_heads(Value x, int64_t heads);

// A decoder's inputs, as models/language_model.h lists them, and what is done with them.
class Decoder {
 public:
  explicit Decoder(ir::Builder& builder);

  Value token_ids() const { return token_ids_; }
  Value positions() const { return positions_; }

  // Causal attention through a new KV cache. Queries, keys and values are split into heads.
  Value attend(Value queries, Value keys, Value values, int64_t window = 0) const;
  // Only the tokens whose logits are wanted. After the last attention, no other token matters.
  Value wanted(Value x) const { return gather(x, output_tokens_); }

 private:
  ir::Builder& builder_;
  ir::Dim cache_pages_;
  Value token_ids_, positions_, slots_, table_starts_, page_table_, output_tokens_;
};

// A model's table of token embeddings, and the product that turns its last state into logits.
class Embeddings {
 public:
  Embeddings(const Scope& w, int64_t width);

  Value embed(Value token_ids) const { return gather(table_, token_ids); }
  Value logits(Value x) const;

 private:
  Scope w_;
  int64_t vocabulary_;
  Value table_;
};

// The layers' count, which a damaged file must not make huge.
int64_t layer_count(const ModelFile& file);

}  // namespace quern
