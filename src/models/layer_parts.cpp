#include "models/layer_parts.h"

namespace quern {

Heads::Heads(const ModelFile& file, int64_t layer)
    : queries(file.count_in(layer, "attention.head_count")),
      keys(file.count_in(layer, "attention.head_count_kv", queries)),
      size(file.count("attention.key_length",
                      std::max<int64_t>(file.count("embedding_length") / queries, 1))) {}

Projections Projections::of(const Scope& w, const Heads& heads, int64_t width, bool has_gates) {
  const int64_t queries = heads.queries * heads.size * (has_gates ? 2 : 1);
  const int64_t keys = heads.keys * heads.size;
  if (!w["attn_qkv"].has("weight"))
    return {{w["attn_q"], queries, width}, {w["attn_k"], keys, width}, {w["attn_v"], keys, width}};
  const Linear all(w["attn_qkv"], queries + 2 * keys, width);
  return {all.part(0, queries), all.part(queries, keys), all.part(queries + keys, keys)};
}

Experts::Experts(const ModelFile& file)
    : count(file.count("expert_count", 0)),
      used(count == 0 ? 0 : file.count("expert_used_count")),
      hidden(count == 0 ? 0 : file.count_in(0, "expert_feed_forward_length", 0)),
      normalised(file.flag("expert_weights_norm", true)) {
  if (count > 0 && hidden == 0) hidden = file.count("feed_forward_length");
}

Value Experts::apply(Value x, Value logits, const Scope& w,
                     const std::function<Value(Value, Value)>& activation) const {
  const ir::Dim tokens = x.type().shape[0];
  const int64_t width = x.type().columns();
  const auto stacks = [&]() -> std::pair<Linear, Linear> {
    if (!w["ffn_gate_up_exps"].has("weight"))
      return {{w["ffn_gate_exps"], hidden, width, count}, {w["ffn_up_exps"], hidden, width, count}};
    const Linear both(w["ffn_gate_up_exps"], 2 * hidden, width, count);
    return {both.part(0, hidden), both.part(hidden, hidden)};
  }();
  const Value picks = top_k(logits, used);
  x = reshape(x, {tokens, 1, width});
  const Value gate = stacks.first(x, picks);
  const Value up = stacks.second(x, picks);
  const Value y = Linear(w["ffn_down_exps"], width, hidden, count)(
      activation ? activation(gate, up) : silu(gate) * up, picks);
  if (normalised) return ir::apply(ir::MixExperts{}, y, logits, picks);
  return reshape(sum(y * reshape(take(softmax(logits), picks), {tokens, used, 1}), 1), {tokens, width});
}

}  // namespace quern
