// Qwen3.5, dense or with experts. Most layers are gated delta nets, and the rest have gated attention.
#include "models/architectures.h"
#include "models/layer_parts.h"

namespace quern {
namespace {

// Two products of one input, which newer files keep as one matrix.
std::pair<Linear, Linear> joined_or_apart(const Scope& joined, const Scope& first, int64_t first_outputs,
                                          const Scope& second, int64_t second_outputs, int64_t width) {
  if (!joined.has("weight")) return {{first, first_outputs, width}, {second, second_outputs, width}};
  const Linear both(joined, first_outputs + second_outputs, width);
  return {both.part(0, first_outputs), both.part(first_outputs, second_outputs)};
}

Value delta_net(Value x, const Scope& w, Decoder& decoder, float epsilon) {
  ModelFile& file = *w.file;
  const int64_t width = x.type().columns();
  const int64_t heads = file.count("ssm.time_step_rank");
  const int64_t key_size = file.count("ssm.state_size");
  const int64_t inner = file.count("ssm.inner_size");
  const int64_t taps = file.count("ssm.conv_kernel");
  const int64_t channels = 2 * file.count("ssm.group_count") * key_size + inner;
  const auto [mixer, gater] =
      joined_or_apart(w["attn_qkv_gate"], w["attn_qkv"], channels, w["attn_gate"], inner, width);
  const auto [beta, alpha] =
      joined_or_apart(w["ssm_beta_alpha"], w["ssm_beta"], heads, w["ssm_alpha"], heads, width);

  Value mixed = mixer(x);
  const Value gate = silu(gater(x));
  const Value strengths = sigmoid(beta(x));
  const Value rate_bias = w["ssm_dt"].vector("bias", heads);
  const Value rates = alpha(x) + rate_bias;
  const ir::Weight filter =
      viewed(file.stored(w.prefix + "ssm_conv1d.weight", {channels, taps}), ir::Transpose{{1, 0}});
  mixed = decoder.recur(ir::CausalConv{1}, {taps - 1, channels}, {mixed, file.as_floats(filter)});
  const Value read = decoder.recur(ir::GatedDelta{1e-6F}, {heads, key_size, inner / heads},
                                   {mixed, rates, strengths, w.vector("ssm_a", heads)});
  return linear(reshape(rms_norm(read, w["ssm_norm"], epsilon), gate.type().shape) * gate, w["ssm_out"],
                width);
}

Value gated_attention(Value x, const Scope& w, const Heads& heads, const Rotary& rotary, Decoder& decoder,
                      float epsilon) {
  const int64_t width = x.type().columns();
  const Projections project = Projections::of(w, heads, width, true);
  const Scope query_norm = w["attn_q_norm"];
  const Scope key_norm = w["attn_k_norm"];
  const Value queries =
      rotary.heads(x, project.queries.half_of_each(heads.size, 0), heads.queries, &query_norm, epsilon);
  const Value keys = rotary.heads(x, project.keys, heads.keys, &key_norm, epsilon);
  const Value mixed = decoder.attend(queries, keys, split_heads(project.values(x), heads.keys));
  return linear(mixed * sigmoid(project.queries.half_of_each(heads.size, 1)(x)), w["attn_output"], width);
}

// The residual plus the picked experts, and one that every token takes.
Value with_experts(Value residual, Value x, const Scope& w, const Experts& experts) {
  ModelFile& file = *w.file;
  const int64_t width = x.type().columns();
  const std::string name = w.prefix + "ffn_gate_inp_shexp.weight";
  const bool is_matrix = file.find(name) != nullptr && file.find(name)->shape.size() == 2;
  const ir::Weight gate = file.stored(name, is_matrix ? std::vector<int64_t>{1, width} : std::vector{width});
  const Value logits = linear(x, w["ffn_gate_inp"], experts.count);
  const Value share = sigmoid(matmul(x, file.builder().add(viewed(gate, ir::Reshape{{1, width}}))));
  residual =
      residual + gated_mlp(x, w, file.count("expert_shared_feed_forward_length"), ir::silu, "_shexp") * share;
  return residual + experts.apply(x, logits, w);
}

}  // namespace

Value qwen35(ModelFile& file, Decoder& decoder) {
  const int64_t width = file.count("embedding_length");
  const Heads heads(file);
  const Experts experts(file);
  const float epsilon = file.real("attention.layer_norm_rms_epsilon");
  const Scope model{&file, ""};
  const Embeddings embeddings(model, width);
  const Rotary rotary(file, decoder, Rotary::settings_of(file, heads.size));

  // The last may be those that guess further tokens ahead.
  const int64_t layers = std::max<int64_t>(layer_count(file) - file.count("nextn_predict_layers", 0), 1);
  for (int64_t layer = layers; layer < layer_count(file); ++layer) file.pass_over(model.layer(layer).prefix);

  Value x = embeddings.embed(decoder.token_ids());
  for (int64_t layer = 0; layer < layers; ++layer) {
    const Scope w = model.layer(layer);
    Value normed = rms_norm(x, w["attn_norm"], epsilon);
    x = x + (file.marks(layer, "attention.recurrent_layers", file.count("full_attention_interval", 4))
                 ? delta_net(normed, w, decoder, epsilon)
                 : gated_attention(normed, w, heads, rotary, decoder, epsilon));
    if (layer == layers - 1) x = decoder.wanted(x);
    normed = rms_norm(x, w["post_attention_norm"], epsilon);
    x = steered(experts.count > 0 ? with_experts(x, normed, w, experts)
                                  : x + gated_mlp(normed, w, file.count("feed_forward_length"), ir::silu),
                w);
  }
  return decoder.finish(rms_norm(x, model["output_norm"], epsilon), embeddings);
}

}  // namespace quern
