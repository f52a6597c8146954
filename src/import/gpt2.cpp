#include "base/error.h"
#include "import/families.h"
#include "import/layer.h"

namespace quern {
namespace {

void check_supported(const Config& config) {
  const std::string activation = config.text("activation_function", "gelu_new");
  if (activation != "gelu_new" && activation != "gelu_fast" && activation != "gelu_pytorch_tanh") {
    config.refuse("activation_function", "GELU's tanh form: gelu_new, gelu_fast and gelu_pytorch_tanh");
  }
  if (!config.flag("scale_attn_weights", true)) config.refuse("scale_attn_weights", "only true");
  for (const char* key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"}) {
    if (config.flag(key, false)) config.refuse(key, "only false");
  }
}

// GPT-2's Conv1D layers keep their weights as [inputs, outputs].
void add_linear(ImportedModel& model, const std::string& name, const std::string& stored_name) {
  model.add_transposed(name + ".weight", stored_name + ".weight");
  model.add(name + ".bias", stored_name + ".bias");
}

}  // namespace

void import_gpt2(const Config& config, ImportedModel& model) {
  check_supported(config);
  // transformers also accepts the names that other models use, and prefers them.
  const uint32_t blocks = config.count("num_hidden_layers", config.count("n_layer", 12, max_imported_blocks),
                                       max_imported_blocks);
  const uint32_t width = config.count("hidden_size", config.count("n_embd", 768));
  model.set("block_count", blocks);
  model.set("context_length", config.count("max_position_embeddings", config.count("n_positions", 1024)));
  model.set("embedding_length", width);
  model.set("feed_forward_length", config.count("n_inner", 4 * width));
  model.set("vocab_size", config.count("vocab_size", 50257));
  model.set("attention.head_count", config.count("num_attention_heads", config.count("n_head", 12)));
  model.set("attention.layer_norm_epsilon", static_cast<float>(config.positive("layer_norm_epsilon", 1e-5)));

  model.add_embeddings("wte.weight", config.flag("tie_word_embeddings", true));
  model.add("position_embd.weight", "wpe.weight");
  for (uint32_t index = 0; index < blocks; ++index) {
    const std::string block = fmt::format("blk.{}.", index);
    const std::string layer = fmt::format("h.{}.", index);
    Layer(model, block, layer).add_with_bias("attn_norm", "ln_1");
    add_linear(model, block + "attn_qkv", layer + "attn.c_attn");
    add_linear(model, block + "attn_output", layer + "attn.c_proj");
    Layer(model, block, layer).add_with_bias("ffn_norm", "ln_2");
    add_linear(model, block + "ffn_up", layer + "mlp.c_fc");
    add_linear(model, block + "ffn_down", layer + "mlp.c_proj");
  }
  Layer(model, "", "").add_with_bias("output_norm", "ln_f");
}

}  // namespace quern
