#include "import/rope.h"

namespace quern {

void import_gpt_oss(const Config& config, ImportedModel& model) {
  if (config.positive("swiglu_limit", 7) != 7) config.refuse("swiglu_limit", "7");
  if (config.positive("swiglu_alpha", 1.702) != 1.702) config.refuse("swiglu_alpha", "1.702");
  const Transformer sizes(config, {36, 2880, 2880, 201088, 131072, 64, 8, 64, 1e-5}, model);
  if (!config.is_set("rope_scaling") && !config.is_set("rope_parameters"))
    config.fail_invalid("rope_scaling", "an object");
  import_rope(config, sizes, model, {150000});
  model.set("attention.sliding_window", config.count("sliding_window", 128));
  import_window_pattern(config, sizes.layers, 2, model);
  const ExpertSizes experts(model, config.count("num_local_experts", 128),
                            config.count("num_experts_per_tok", 4), config.count("intermediate_size", 2880),
                            sizes.width);
  for (uint32_t index = 0; index < sizes.layers; ++index) {
    const Layer layer(model, index);
    layer.add("attn_norm", "input_layernorm");
    add_attention(layer);
    layer.add_tensor("attn_sinks.weight", "self_attn.sinks");
    layer.add("post_attention_norm", "post_attention_layernorm");
    layer.add_with_bias("ffn_gate_inp", "mlp.router");
    for (const int64_t half : {0, 1}) {
      const std::string name = half == 0 ? "ffn_gate_exps" : "ffn_up_exps";
      layer.add_spaced_rows(name + ".weight", "mlp.experts.gate_up_proj",
                            {experts.count, experts.hidden, experts.width}, half, 2);
      layer.add_columns(name + ".bias", "mlp.experts.gate_up_proj_bias", {experts.count, 2 * experts.hidden},
                        experts.hidden, [half](int64_t column) { return 2 * column + half; });
    }
    layer.add_spaced_rows("ffn_down_exps.weight", "mlp.experts.down_proj",
                          {experts.count, experts.width, experts.hidden}, 0, 1);
    layer.add_tensor("ffn_down_exps.bias", "mlp.experts.down_proj_bias");
  }
  model.add("output_norm.weight", "norm.weight");
}

}  // namespace quern
