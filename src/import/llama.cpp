// Llama, and Mistral, which is Llama with a sliding window and other defaults.
#include "base/error.h"
#include "import/families.h"
#include "import/rope.h"

namespace quern {
namespace {

constexpr uint32_t max_head_size = 65536;

struct Variant {
  uint32_t default_context_length;
  uint32_t default_feed_forward_length;
  std::optional<uint32_t> default_kv_heads;
  bool attention_bias = false;
  bool mlp_bias = false;
};

struct Heads {
  uint32_t queries;
  uint32_t keys;
  uint32_t size;
};

// `part` is "weight" or "bias".
void add_attention(ImportedModel& model, const std::string& block, const std::string& layer,
                   const Heads& heads, const std::string& part) {
  model.add_interleaved(block + "attn_q." + part, layer + "self_attn.q_proj." + part, heads.queries,
                        heads.size);
  model.add_interleaved(block + "attn_k." + part, layer + "self_attn.k_proj." + part, heads.keys, heads.size);
  model.add(block + "attn_v." + part, layer + "self_attn.v_proj." + part);
  model.add(block + "attn_output." + part, layer + "self_attn.o_proj." + part);
}

void add_mlp(ImportedModel& model, const std::string& block, const std::string& layer,
             const std::string& part) {
  model.add(block + "ffn_gate." + part, layer + "mlp.gate_proj." + part);
  model.add(block + "ffn_up." + part, layer + "mlp.up_proj." + part);
  model.add(block + "ffn_down." + part, layer + "mlp.down_proj." + part);
}

void import_variant(const Config& config, const Variant& variant, ImportedModel& model) {
  const std::string activation = config.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") config.refuse("hidden_act", "silu");

  const uint32_t blocks = config.count("num_hidden_layers", 32, max_imported_blocks);
  const uint32_t width = config.count("hidden_size", 4096);
  const uint32_t context_length = config.count("max_position_embeddings", variant.default_context_length);
  Heads heads{.queries = config.count("num_attention_heads", 32)};
  heads.keys = config.has("num_key_value_heads") ? config.count("num_key_value_heads", heads.queries)
                                                 : variant.default_kv_heads.value_or(heads.queries);
  heads.size = config.count("head_dim", width / heads.queries, max_head_size);
  if (heads.size % 2 != 0) config.fail_invalid("head_dim", "an even head size");

  model.set("block_count", blocks);
  model.set("context_length", context_length);
  model.set("embedding_length", width);
  model.set("feed_forward_length", config.count("intermediate_size", variant.default_feed_forward_length));
  model.set("vocab_size", config.count("vocab_size", 32000));
  model.set("attention.head_count", heads.queries);
  model.set("attention.head_count_kv", heads.keys);
  model.set("attention.key_length", heads.size);
  model.set("attention.value_length", heads.size);
  model.set("attention.layer_norm_rms_epsilon", static_cast<float>(config.positive("rms_norm_eps", 1e-6)));
  import_rope(config, heads.size, context_length, model);

  model.add_embeddings("embed_tokens.weight", config.flag("tie_word_embeddings", false));
  for (uint32_t index = 0; index < blocks; ++index) {
    const std::string block = fmt::format("blk.{}.", index);
    const std::string layer = fmt::format("layers.{}.", index);
    model.add(block + "attn_norm.weight", layer + "input_layernorm.weight");
    add_attention(model, block, layer, heads, "weight");
    if (variant.attention_bias) add_attention(model, block, layer, heads, "bias");
    model.add(block + "ffn_norm.weight", layer + "post_attention_layernorm.weight");
    add_mlp(model, block, layer, "weight");
    if (variant.mlp_bias) add_mlp(model, block, layer, "bias");
  }
  model.add("output_norm.weight", "norm.weight");
}

}  // namespace

void import_llama(const Config& config, ImportedModel& model) {
  const Variant llama{.default_context_length = 2048,
                      .default_feed_forward_length = 11008,
                      .attention_bias = config.flag("attention_bias", false),
                      .mlp_bias = config.flag("mlp_bias", false)};
  import_variant(config, llama, model);
}

void import_mistral(const Config& config, ImportedModel& model) {
  if (config.is_set("layer_types")) config.refuse("layer_types", "one kind of attention for all layers");
  const Variant mistral{
      .default_context_length = 131072, .default_feed_forward_length = 14336, .default_kv_heads = 8};
  import_variant(config, mistral, model);
  // Only an explicit null turns the window off.
  if (config.is_set("sliding_window") || !config.has("sliding_window")) {
    model.set("attention.sliding_window", config.count("sliding_window", 4096));
  }
}

}  // namespace quern
