// Llama, and the families that differ from it in a detail: Mistral, Mixtral, Qwen2, Qwen3 and Phi-3.
#include "models/architectures.h"
#include "models/layer_parts.h"

namespace quern {
namespace {

struct LlamaVariant {
  bool turns_halves = true;
  bool has_head_norms = false;
  bool joins_gate = false;  // "ffn_up" starts with it
};

Value llama_mlp(Value x, const Scope& w, const LlamaVariant& variant) {
  const Experts experts(*w.file);
  if (experts.count > 0) return experts.apply(x, linear(x, w["ffn_gate_inp"], experts.count), w);
  const int64_t hidden = w.file->count("feed_forward_length");
  if (!variant.joins_gate) return gated_mlp(x, w, hidden, ir::silu);
  const Linear both(w["ffn_up"], 2 * hidden, x.type().columns());
  const Value gate = silu(both.part(0, hidden)(x));
  return linear(gate * both.part(hidden, hidden)(x), w["ffn_down"], x.type().columns());
}

Value llama_like(ModelFile& file, Decoder& decoder, const LlamaVariant& variant) {
  const int64_t width = file.count("embedding_length");
  const Heads heads(file);
  const float epsilon = file.real("attention.layer_norm_rms_epsilon");
  const int64_t window = file.count("attention.sliding_window", 0);
  const Scope model{&file, ""};
  const Embeddings embeddings(model, width);
  RotarySettings rope = Rotary::settings_of(file, heads.size);
  rope.in_halves = variant.turns_halves;
  const Rotary rotary(file, decoder, rope);

  const auto attention = [&](Value x, const Scope& w) {
    const Projections project = Projections::of(w, heads, width);
    const auto turned = [&](const Linear& projection, int64_t count, const Scope& norm) {
      return rotary.heads(x, projection, count, variant.has_head_norms ? &norm : nullptr, epsilon);
    };
    const Value queries = turned(project.queries, heads.queries, w["attn_q_norm"]);
    const Value keys = turned(project.keys, heads.keys, w["attn_k_norm"]);
    const Memory memory = decoder.remember(keys, split_heads(project.values(x), heads.keys), window);
    return linear(decoder.attend(queries, memory), w["attn_output"], width);
  };

  Value x = embeddings.embed(decoder.token_ids());
  for (int64_t layer = 0, layers = layer_count(file); layer < layers; ++layer) {
    const Scope w = model.layer(layer);
    x = x + attention(rms_norm(x, w["attn_norm"], epsilon), w);
    if (layer == layers - 1) x = decoder.wanted(x);
    x = steered(x + llama_mlp(rms_norm(x, w["ffn_norm"], epsilon), w, variant), w);
  }
  return decoder.finish(rms_norm(x, model["output_norm"], epsilon), embeddings);
}

}  // namespace

Value llama(ModelFile& file, Decoder& decoder) { return llama_like(file, decoder, {.turns_halves = false}); }
Value qwen2(ModelFile& file, Decoder& decoder) { return llama_like(file, decoder, {}); }
Value qwen3(ModelFile& file, Decoder& decoder) { return llama_like(file, decoder, {.has_head_norms = true}); }
Value phi3(ModelFile& file, Decoder& decoder) { return llama_like(file, decoder, {.joins_gate = true}); }

}  // namespace quern
