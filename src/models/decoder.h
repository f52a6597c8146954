// A decoder's inputs, as models/language_model.h lists them, and what is done with them.
#pragma once

#include <map>

#include "models/blocks.h"
#include "models/language_model.h"

namespace quern {

// A layer's keys and values, which later layers may read too.
struct Memory {
  Value cache;
  int64_t window;  // if not 0, only so many positions are seen
};

struct Scoring {
  float scale = 0;  // 0: 1 / sqrt(head size)
  float cap = 0;
  std::optional<Value> sinks;
};

class Decoder {
 public:
  // It notes what the graph comes to need in `info`, which must outlive it.
  Decoder(ir::Builder& builder, const LanguageModelOptions& options, LanguageModelInfo& info);

  Value token_ids() const { return token_ids_; }
  Value positions() const { return positions_; }
  Value extra(decoder::ExtraInput which);

  // Queries, keys and values are split into heads.
  Memory remember(Value keys, Value values, int64_t window = 0);
  Value attend(Value queries, const Memory& memory, const Scoring& scoring = {});
  Value attend(Value queries, Value keys, Value values) { return attend(queries, remember(keys, values)); }
  // `operands` are those between the state, of which a slot has this shape, and the indices.
  Value recur(ir::Op op, ir::Shape slot, std::vector<Value> operands);

  // Only the tokens whose logits are wanted. Once the last cache or state is written, no other token matters.
  // From then on, queries are of these tokens.
  Value wanted(Value x);
  // The graph's output. With a cap, logits are cap x tanh(logits / cap).
  Value finish(Value states, const Embeddings& embeddings, float cap = 0);

 private:
  ir::Dim extra(decoder::ExtraSymbol which);

  ir::Builder& builder_;
  LanguageModelOptions options_;
  LanguageModelInfo& info_;
  ir::Dim cache_pages_;
  Value token_ids_, positions_, slots_, table_starts_, page_table_, output_tokens_;
  std::map<decoder::ExtraInput, Value> inputs_;
  std::map<decoder::ExtraSymbol, ir::Dim> symbols_;
  bool is_narrowed_ = false;
};

}  // namespace quern
