// Gemma 2, and the text of Gemma 3 and 4.
#include <cmath>

#include "import/rope.h"

namespace quern {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 10> gemma_norms = {{
    {"attn_norm", "input_layernorm"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
    {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
    {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
    {"post_norm", "post_per_layer_input_norm"},
}};

// Before Gemma 4, gains are stored less one.
Transformer import_gemma(const Config& config, const Usual& usual, int generation, ImportedModel& model,
                         uint32_t usual_window = 4096) {
  require_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  const Transformer sizes(config, usual, model);
  model.set("attention.sliding_window", config.count("sliding_window", usual_window));
  const auto import_cap = [&](const std::string& key, double usual_cap) {
    const double cap = config.is_set(key) ? config.positive(key, std::nullopt)
                       : config.has(key)  ? 0
                                          : usual_cap;
    if (cap != 0 || generation == 2) model.set(key, static_cast<float>(cap));
  };
  import_cap("final_logit_softcapping", generation == 2 ? 30 : 0);
  if (generation == 2) import_cap("attn_logit_softcapping", 50);
  if (generation < 4)
    model.set("attention.scale",
              static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar", 256))));

  const auto add_norm = generation == 4 ? &Layer::add : &Layer::add_shifted;
  for (uint32_t index = 0; index < sizes.layers; ++index) {
    const Layer layer(model, index);
    for (const auto& [name, stored] : gemma_norms) (layer.*add_norm)(name, stored);
    add_attention(layer);
    add_mlp(layer);
  }
  (Layer(model, "", "").*add_norm)("output_norm", "norm");
  return sizes;
}

void import_window_rope(const Config& config, ImportedModel& model) {
  const Config rope =
      config.section("rope_parameters").value_or(config).section("sliding_attention").value_or(config);
  if (rope.text("rope_type", "default") != "default")
    rope.refuse("rope_type", "default, in layers with a window");
  const double base =
      rope.has("rope_type") ? rope.positive("rope_theta", 1e4) : config.positive("rope_local_base_freq", 1e4);
  model.set("rope.freq_base_swa", static_cast<float>(base));
}

// The head size and the KV heads of Gemma 4's layers without a window.
Transformer with_full_heads(const Config& config, Transformer sizes) {
  const std::optional<Config> layers = config.section("per_layer_config");
  if (!config.has("per_layer_config")) {
    sizes.head_size = config.count("global_head_dim", 512, max_imported_head_size);
    if (config.flag("attention_k_eq_v", false))
      sizes.kv_heads = config.count("num_global_key_value_heads", sizes.kv_heads);
  } else if (layers) {
    // They are all alike, or else their tensors will be found not to fit.
    const Config last = layers->section(layers->keys().back()).value_or(config);
    sizes.head_size = last.count("head_dim", sizes.head_size, max_imported_head_size);
    sizes.kv_heads = last.count("num_key_value_heads", sizes.kv_heads);
  }
  return sizes;
}

uint32_t count_or_none(const Config& config, const std::string& key, uint32_t usual) {
  return config.number(key).value_or(usual) == 0 ? 0 : config.count(key, usual);
}

struct UsualGemma4 {
  uint32_t context, window, per_layer_width;
};

void import_gemma4_text(const Config& config, const UsualGemma4& usual, ImportedModel& model) {
  if (config.text("use_bidirectional_attention", "vision") != "vision")
    config.refuse("use_bidirectional_attention", "vision");
  for (const char* key : {"layer_types", "rope_parameters"}) {
    if (!config.is_set(key)) config.fail_invalid(key, "that setting");
  }
  const Transformer sizes = import_gemma(
      config, {30, 2304, 9216, 262144, usual.context, 8, 4, 256, 1e-6, true}, 4, model, usual.window);
  const Transformer full = with_full_heads(config, sizes);
  import_rope(config, full, model, {1e6, 1}, "full_attention");
  import_window_rope(config, model);
  for (const std::string part : {"key", "value"}) {
    model.set("attention." + part + "_length", full.head_size);
    model.set("attention." + part + "_length_swa", sizes.head_size);
  }
  model.set("rope.dimension_count_swa", sizes.head_size);

  const std::vector<bool> sliding = layers_of_kind(config, sizes.layers, "sliding_attention", 6);
  const uint32_t shared = count_or_none(config, "num_kv_shared_layers", 0);
  const uint32_t hidden = config.count("intermediate_size", 9216, 1 << 24);
  std::vector<uint32_t> kv_heads, hiddens;
  for (uint32_t index = 0; index < sizes.layers; ++index) {
    kv_heads.push_back(sliding[index] ? sizes.kv_heads : full.kv_heads);
    hiddens.push_back(config.flag("use_double_wide_mlp", false) && index + shared >= sizes.layers ? 2 * hidden
                                                                                                  : hidden);
    const Layer layer(model, index);
    layer.add("inp_gate", "per_layer_input_gate");
    layer.add("proj", "per_layer_projection");
    layer.add_tensor("layer_output_scale.weight", "layer_scalar");
    layer.add("ffn_gate_inp", "router.proj");
    layer.add_tensor("ffn_gate_inp.scale", "router.scale");
    layer.add_tensor("ffn_gate_up_exps.weight", "experts.gate_up_proj");
    layer.add_tensor("ffn_down_exps.weight", "experts.down_proj");
    layer.add_tensor("ffn_down_exps.scale", "router.per_expert_scale");
  }
  model.set("attention.sliding_window_pattern", sliding);
  model.set("attention.shared_kv_layers", shared);
  model.set("attention.head_count_kv", kv_heads);
  model.set("feed_forward_length", hiddens);
  model.set("embedding_length_per_layer_input",
            count_or_none(config, "hidden_size_per_layer_input", usual.per_layer_width));
  model.add("per_layer_token_embd.weight", "embed_tokens_per_layer.weight");
  model.add("per_layer_model_proj.weight", "per_layer_model_projection.weight");
  model.add("per_layer_proj_norm.weight", "per_layer_projection_norm.weight");
  if (!config.flag("enable_moe_block", false)) return;
  model.set("expert_count", config.count("num_experts", std::nullopt));
  model.set("expert_used_count", config.count("top_k_experts", std::nullopt));
  const std::string hidden_key =
      config.is_set("expert_intermediate_size") ? "expert_intermediate_size" : "moe_intermediate_size";
  model.set("expert_feed_forward_length", config.count(hidden_key, std::nullopt));
}

}  // namespace

void import_gemma2(const Config& config, ImportedModel& model) {
  const Transformer sizes =
      import_gemma(config, {26, 2304, 9216, 256000, 8192, 8, 4, 256, 1e-6, true}, 2, model);
  import_window_pattern(config, sizes.layers, 2, model);
  import_rope(config, sizes, model);
}

void import_gemma3(const Config& whole, ImportedModel& model) {
  const Config config = whole.of_text();
  if (config.flag("use_bidirectional_attention", false))
    config.refuse("use_bidirectional_attention", "false");
  const Transformer sizes =
      import_gemma(config, {26, 2304, 9216, 262208, 131072, 8, 4, 256, 1e-6, true}, 3, model);
  import_window_pattern(config, sizes.layers, config.count("sliding_window_pattern", 6), model);
  import_rope(config, sizes, model, {1e6}, "full_attention");
  import_window_rope(config, model);
}

void import_gemma4(const Config& config, ImportedModel& model) {
  import_gemma4_text(config.of_text(), {.context = 131072, .window = 512, .per_layer_width = 256}, model);
}

void import_gemma4_unified(const Config& config, ImportedModel& model) {
  import_gemma4_text(config.of_text(), {.context = 262144, .window = 1024, .per_layer_width = 0}, model);
}

}  // namespace quern
