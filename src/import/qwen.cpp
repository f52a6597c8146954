// Qwen2, Qwen3 and Qwen3.5, dense or with experts.
#include <cmath>

#include "import/head_order.h"
#include "import/rope.h"

namespace quern {
namespace {

constexpr Usual usual_qwen2 = {.hidden = 22016, .vocabulary = 151936, .context = 32768, .kv_heads = 32};

void import_qwen(const Config& config, const Usual& usual, bool has_experts, ImportedModel& model) {
  require_activation(config, "hidden_act", "silu");
  if (config.flag("use_sliding_window", false)) config.refuse("use_sliding_window", "false");
  const Transformer sizes(config, usual, model);
  import_rope(config, sizes, model);
  std::optional<ExpertSizes> experts;
  if (has_experts) {
    if (!config.numbers("mlp_only_layers").empty())
      config.refuse("mlp_only_layers", "experts in every layer");
    if (config.count("decoder_sparse_step", 1) != 1)
      config.refuse("decoder_sparse_step", "experts in every layer");
    experts.emplace(model, config.count("num_experts", config.count("num_local_experts", 128)),
                    config.count("num_experts_per_tok", 8), config.count("moe_intermediate_size", 768),
                    sizes.width);
    model.set("expert_weights_norm", config.flag("norm_topk_prob", false));
  }
  for (uint32_t index = 0; index < sizes.layers; ++index) {
    const Layer layer(model, index);
    layer.add("attn_norm", "input_layernorm");
    add_attention(layer);
    layer.add("attn_q_norm", "self_attn.q_norm");
    layer.add("attn_k_norm", "self_attn.k_norm");
    layer.add("ffn_norm", "post_attention_layernorm");
    experts ? experts->add_to(layer) : add_mlp(layer);
  }
  model.add("output_norm.weight", "norm.weight");
}

class DeltaNet {
 public:
  DeltaNet(const Config& config, int64_t width, ImportedModel& model)
      : width_(width),
        taps_(config.count("linear_conv_kernel_dim", 4, max_imported_head_size)),
        key_heads_(config.count("linear_num_key_heads", 16, 4096)),
        heads_(config.count("linear_num_value_heads", 32, 4096)),
        key_size_(config.count("linear_key_head_dim", 128, 4096)),
        value_size_(config.count("linear_value_head_dim", 128, 4096)) {
    if (heads_ % key_heads_ != 0)
      config.fail_invalid("linear_num_value_heads", "a multiple of linear_num_key_heads");
    model.set("ssm.conv_kernel", taps_);
    model.set("ssm.state_size", key_size_);
    model.set("ssm.group_count", key_heads_);
    model.set("ssm.time_step_rank", heads_);
    model.set("ssm.inner_size", heads_ * value_size_);
  }

  void add_to(const Layer& layer) const {
    const int64_t inner = int64_t{heads_} * value_size_;
    const int64_t first_value = 2 * int64_t{key_heads_} * key_size_;
    const int64_t channels = first_value + inner;
    const auto add_rows = [&](const std::string& name, const std::string& stored, int64_t rows,
                              Layer::Order order) {
      layer.add_rows(name + ".weight", "linear_attn." + stored + ".weight", {rows, width_}, {rows, width_},
                     std::move(order));
    };
    add_rows("attn_qkv", "in_proj_qkv", channels, in_turns(value_size_, first_value));
    add_rows("attn_gate", "in_proj_z", inner, in_turns(value_size_));
    add_rows("ssm_beta", "in_proj_b", heads_, in_turns(1));
    add_rows("ssm_alpha", "in_proj_a", heads_, in_turns(1));
    layer.add_rows("ssm_conv1d.weight", "linear_attn.conv1d.weight", {channels, 1, taps_}, {channels, taps_},
                   in_turns(value_size_, first_value));
    layer.add_vector("ssm_a", "linear_attn.A_log", heads_, in_turns(1), [](float x) { return -std::exp(x); });
    layer.add_vector("ssm_dt.bias", "linear_attn.dt_bias", heads_, in_turns(1));
    layer.add("ssm_norm", "linear_attn.norm");
    layer.add_columns("ssm_out.weight", "linear_attn.out_proj.weight", {width_, inner}, inner,
                      in_turns(value_size_));
  }

 private:
  HeadsInTurns in_turns(int64_t size, int64_t first = 0) const { return {key_heads_, heads_, size, first}; }

  int64_t width_;
  uint32_t taps_, key_heads_, heads_, key_size_, value_size_;
};

void import_hybrid(const Config& config, const Usual& usual, bool has_experts, ImportedModel& model) {
  require_activation(config, "hidden_act", "silu");
  const Transformer sizes(config, usual, model);
  import_rope(config, sizes, model, {.share = 0.25});
  // How images' positions would share the pairs. Text has one position, but other readers of the file need
  // this.
  model.set("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  const uint32_t period = config.count("full_attention_interval", 4);
  const std::vector<bool> recurrent = layers_of_kind(config, sizes.layers, "linear_attention", period);
  model.set("full_attention_interval", period);
  model.set("attention.recurrent_layers", recurrent);
  const DeltaNet delta_net(config, sizes.width, model);
  std::optional<ExpertSizes> experts;
  if (has_experts) {
    experts.emplace(model, config.count("num_experts", 256), config.count("num_experts_per_tok", 8),
                    config.count("moe_intermediate_size", 512), sizes.width);
    model.set("expert_shared_feed_forward_length", config.count("shared_expert_intermediate_size", 512));
  }
  for (uint32_t index = 0; index < sizes.layers; ++index) {
    const Layer layer(model, index);
    layer.add_shifted("attn_norm", "input_layernorm");
    recurrent[index] ? delta_net.add_to(layer) : add_attention(layer);
    layer.add_shifted("attn_q_norm", "self_attn.q_norm");
    layer.add_shifted("attn_k_norm", "self_attn.k_norm");
    layer.add_shifted("post_attention_norm", "post_attention_layernorm");
    experts ? experts->add_to(layer) : add_mlp(layer);
    add_mlp(layer, "mlp.shared_expert.", "_shexp");
    layer.add("ffn_gate_inp_shexp", "mlp.shared_expert_gate");
  }
  Layer(model, "", "").add_shifted("output_norm", "norm");
}

}  // namespace

void import_qwen2(const Config& config, ImportedModel& model) {
  import_qwen(config, usual_qwen2, false, model);
}

void import_qwen3(const Config& config, ImportedModel& model) {
  Usual usual = usual_qwen2;
  usual.head_size = 128;
  import_qwen(config, usual, false, model);
}

void import_qwen3_moe(const Config& config, ImportedModel& model) {
  import_qwen(config, {24, 2048, 6144, 151936, 32768, 32, 4}, true, model);
}

void import_qwen35(const Config& config, ImportedModel& model) {
  import_hybrid(config.of_text(), {32, 4096, 12288, 248320, 32768, 16, 4, 256}, false, model);
}

void import_qwen35_moe(const Config& config, ImportedModel& model) {
  import_hybrid(config.of_text(), {40, 2048, 512, 248320, 32768, 16, 2, 256}, true, model);
}

}  // namespace quern
