// Llama, and the families that differ from it in a detail: Mistral, Mixtral and Phi-3.
#include "import/rope.h"

namespace quern {
namespace {

struct LlamaParts {
  bool attention_bias = false;
  bool mlp_bias = false;
  bool has_experts = false;
};

void import_llama_like(const Config& config, const Usual& usual, const LlamaParts& parts,
                       ImportedModel& model) {
  require_activation(config, "hidden_act", "silu");
  const Transformer sizes(config, usual, model);
  import_rope(config, sizes, model, {parts.has_experts ? 1e6 : 1e4});
  std::optional<ExpertSizes> experts;
  if (parts.has_experts) {
    experts.emplace(model, config.count("num_local_experts", 8), config.count("num_experts_per_tok", 2),
                    config.count("intermediate_size", usual.hidden), sizes.width);
  }
  for (uint32_t index = 0; index < sizes.layers; ++index) {
    const Layer layer(model, index);
    layer.add("attn_norm", "input_layernorm");
    for (const std::string part : {"weight", "bias"}) {
      if (part == "bias" && !parts.attention_bias) break;
      layer.add_interleaved("attn_q", "self_attn.q_proj", part, sizes.heads, sizes.head_size);
      layer.add_interleaved("attn_k", "self_attn.k_proj", part, sizes.kv_heads, sizes.head_size);
      layer.add_tensor("attn_v." + part, "self_attn.v_proj." + part);
      layer.add_tensor("attn_output." + part, "self_attn.o_proj." + part);
    }
    layer.add("ffn_norm", "post_attention_layernorm");
    experts ? experts->add_to(layer) : add_mlp(layer);
    for (const std::string part : {"gate", "up", "down"}) {
      if (parts.mlp_bias) layer.add_tensor("ffn_" + part + ".bias", "mlp." + part + "_proj.bias");
    }
  }
  model.add("output_norm.weight", "norm.weight");
}

// Only an explicit null turns a usual window off.
void import_window(const Config& config, std::optional<uint32_t> usual, ImportedModel& model) {
  if (config.is_set("layer_types")) config.refuse("layer_types", "one kind of attention for all layers");
  if (config.is_set("sliding_window") || (usual && !config.has("sliding_window")))
    model.set("attention.sliding_window", config.count("sliding_window", usual));
}

}  // namespace

void import_llama(const Config& config, ImportedModel& model) {
  import_llama_like(config, {}, {config.flag("attention_bias", false), config.flag("mlp_bias", false)},
                    model);
}

void import_mistral(const Config& config, ImportedModel& model) {
  import_llama_like(config, {.hidden = 14336, .context = 131072, .kv_heads = 8}, {}, model);
  import_window(config, 4096, model);
}

void import_mixtral(const Config& config, ImportedModel& model) {
  import_llama_like(config, {.hidden = 14336, .context = 131072, .kv_heads = 8, .epsilon = 1e-5},
                    {.has_experts = true}, model);
  import_window(config, std::nullopt, model);
}

void import_phi3(const Config& config, ImportedModel& model) {
  require_activation(config, "hidden_act", "silu");
  const Transformer sizes(
      config, {.width = 3072, .hidden = 8192, .vocabulary = 32064, .context = 4096, .epsilon = 1e-5}, model);
  import_rope(config, sizes, model, {.share = 1});
  import_window(config, std::nullopt, model);
  for (uint32_t index = 0; index < sizes.layers; ++index) {
    const Layer layer(model, index);
    layer.add("attn_norm", "input_layernorm");
    layer.add("attn_qkv", "self_attn.qkv_proj");
    layer.add("attn_output", "self_attn.o_proj");
    layer.add("ffn_norm", "post_attention_layernorm");
    layer.add("ffn_up", "mlp.gate_up_proj");
    layer.add("ffn_down", "mlp.down_proj");
  }
  model.add("output_norm.weight", "norm.weight");
}

}  // namespace quern
