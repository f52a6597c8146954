// BERT and nomic-bert.
#include "import/transformer.h"

namespace quern {
namespace {

// nomic-bert's own configs have GPT-2's names. Gives the layers' count.
uint32_t import_encoder(const Config& config, uint32_t usual_context, ImportedModel& model) {
  const auto count = [&](const char* key, const char* other, uint32_t usual, uint32_t limit = INT32_MAX) {
    return config.count(key, config.count(other, usual, limit), limit);
  };
  for (const char* key : {"is_decoder", "causal", "prenorm"}) {
    if (config.flag(key, false)) config.refuse(key, "false");
  }
  const uint32_t layers = count("num_hidden_layers", "n_layer", 12, max_imported_blocks);
  model.set("block_count", layers);
  model.set("context_length", count("max_position_embeddings", "max_trained_positions", usual_context));
  model.set("embedding_length", count("hidden_size", "n_embd", 768));
  model.set("feed_forward_length", count("intermediate_size", "n_inner", 3072));
  model.set("attention.head_count", count("num_attention_heads", "n_head", 12));
  model.set(
      "attention.layer_norm_epsilon",
      static_cast<float>(config.positive("layer_norm_eps", config.positive("layer_norm_epsilon", 1e-12))));
  model.set("attention.causal", false);
  model.set_whole_key("tokenizer.ggml.token_type_count", config.count("type_vocab_size", 2));
  if (!import_pooling(model)) model.set("pooling_normalize", false);

  const Layer top(model, "", "");
  top.add("token_embd", "embeddings.word_embeddings");
  top.add("token_types", "embeddings.token_type_embeddings");
  top.add("position_embd", "embeddings.position_embeddings");
  top.add_with_bias("token_embd_norm", top.has("emb_ln.weight") ? "emb_ln" : "embeddings.LayerNorm");
  return layers;
}

}  // namespace

void import_bert(const Config& config, ImportedModel& model) {
  require_activation(config, "hidden_act", "gelu");
  if (config.text("position_embedding_type", "absolute") != "absolute")
    config.refuse("position_embedding_type", "absolute");
  for (uint32_t index = 0, layers = import_encoder(config, 512, model); index < layers; ++index) {
    const Layer layer(model, index, "encoder.layer");
    layer.add_with_bias("attn_q", "attention.self.query");
    layer.add_with_bias("attn_k", "attention.self.key");
    layer.add_with_bias("attn_v", "attention.self.value");
    layer.add_with_bias("attn_output", "attention.output.dense");
    layer.add_with_bias("attn_output_norm", "attention.output.LayerNorm");
    layer.add_with_bias("ffn_up", "intermediate.dense");
    layer.add_with_bias("ffn_down", "output.dense");
    layer.add_with_bias("layer_output_norm", "output.LayerNorm");
  }
}

void import_nomic_bert(const Config& config, ImportedModel& model) {
  require_activation(config, "hidden_act", "silu");
  require_activation(config, "activation_function", "swiglu");
  if (config.flag("rotary_emb_interleaved", false)) config.refuse("rotary_emb_interleaved", "false");
  if (config.positive("rotary_emb_fraction", 1) != 1) config.refuse("rotary_emb_fraction", "only 1");
  if (config.number("moe_every_n_layers").value_or(0) != 0)
    config.refuse("moe_every_n_layers", "dense layers");
  // A dynamic rope changes only past the trained context.
  const Config rope = config.section("rope_parameters").value_or(config);
  if (const std::string type = rope.text("rope_type", "default"); type != "default" && type != "dynamic")
    rope.refuse("rope_type", "default and dynamic");
  model.set("rope.freq_base",
            static_cast<float>(rope.positive("rope_theta", config.positive("rotary_emb_base", 1000))));
  for (uint32_t index = 0, layers = import_encoder(config, 2048, model); index < layers; ++index) {
    const Layer layer(model, index, "encoder.layers");
    layer.add_with_bias("attn_qkv", "attn.Wqkv");
    layer.add_with_bias("attn_output", "attn.out_proj");
    layer.add_with_bias("attn_output_norm", "norm1");
    layer.add_with_bias("ffn_up", "mlp.fc11");
    layer.add_with_bias("ffn_gate", "mlp.fc12");
    layer.add_with_bias("ffn_down", "mlp.fc2");
    layer.add_with_bias("layer_output_norm", "norm2");
  }
}

}  // namespace quern
