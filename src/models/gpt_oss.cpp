// gpt-oss: experts with a bounded activation, and attention with sinks.
#include "models/architectures.h"
#include "models/layer_parts.h"

namespace quern {
namespace {

Value bounded_swiglu(Value gate, Value up) {
  constexpr float limit = 7;
  constexpr float sharpness = 1.702F;
  const auto constant = [&](float value) { return gate.builder->add(ir::Constant{{value}}); };
  const Value highest = constant(limit);
  gate = minimum(gate, highest);
  gate = gate * sigmoid(gate * sharpness);
  up = minimum(up, highest);
  return gate * (maximum(up, constant(-limit)) + 1);
}

}  // namespace

Value gpt_oss(ModelFile& file, Decoder& decoder) {
  const int64_t width = file.count("embedding_length");
  const Heads heads(file);
  const Experts experts(file);
  const float epsilon = file.real("attention.layer_norm_rms_epsilon");
  const Scope model{&file, ""};
  const Embeddings embeddings(model, width);
  RotarySettings rope = Rotary::settings_of(file, heads.size, 150000);
  rope.rounds_yarn = false;
  const Rotary rotary(file, decoder, rope);

  const auto attention = [&](Value x, const Scope& w, int64_t window) {
    const Projections project = Projections::of(w, heads, width);
    const Value queries = rotary.heads(x, project.queries, heads.queries);
    const Value keys = rotary.heads(x, project.keys, heads.keys);
    const Memory memory = decoder.remember(keys, split_heads(project.values(x), heads.keys), window);
    const Scoring scoring = {.sinks = w["attn_sinks"].vector("weight", heads.queries)};
    return linear(decoder.attend(queries, memory, scoring), w["attn_output"], width);
  };

  Value x = embeddings.embed(decoder.token_ids());
  for (int64_t layer = 0, layers = layer_count(file); layer < layers; ++layer) {
    const Scope w = model.layer(layer);
    const bool slides = file.marks(layer, "attention.sliding_window_pattern", 2);
    x = x + attention(rms_norm(x, w["attn_norm"], epsilon), w,
                      slides ? file.count("attention.sliding_window") : 0);
    if (layer == layers - 1) x = decoder.wanted(x);
    const Value normed = rms_norm(x, w["post_attention_norm"], epsilon);
    x = steered(
        x + experts.apply(normed, linear(normed, w["ffn_gate_inp"], experts.count), w, bounded_swiglu), w);
  }
  return decoder.finish(rms_norm(x, model["output_norm"], epsilon), embeddings);
}

}  // namespace quern
