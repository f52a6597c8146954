#include "import/transformer.h"

#include "base/contained_path.h"
#include "base/error.h"
#include "base/printable.h"
#include "formats/json_file.h"
#include "formats/presence.h"

namespace quern {
namespace {

// As GGUF numbers them.
uint32_t pooling_type(const Config& pooling) {
  constexpr std::array<std::pair<const char*, const char*>, 3> kinds = {
      {{"mean", "mean_tokens"}, {"cls", "cls_token"}, {"lasttoken", "lasttoken"}}};
  constexpr const char* supported = "one of mean, cls and lasttoken";
  uint32_t found = 0;
  for (const std::string& key : pooling.keys()) {
    const bool is_named = key == "pooling_mode" && pooling.is_set(key);
    if (!is_named && !(key.starts_with("pooling_mode_") && pooling.flag(key, false))) continue;
    const auto kind = std::ranges::find_if(kinds, [&](const auto& names) {
      return is_named ? pooling.text(key, "") == names.first
                      : key == std::string("pooling_mode_") + names.second;
    });
    if (kind == kinds.end() || found != 0) pooling.refuse(key, supported);
    found = 1 + (kind - kinds.begin());
  }
  if (found == 0) pooling.refuse("pooling_mode", supported);
  return found;
}

}  // namespace

Transformer::Transformer(const Config& config, const Usual& usual, ImportedModel& model)
    : layers(config.count("num_hidden_layers", usual.layers, max_imported_blocks)),
      width(config.count("hidden_size", usual.width)),
      context(config.count("max_position_embeddings", usual.context)),
      heads(config.count("num_attention_heads", usual.heads)),
      kv_heads(config.has("num_key_value_heads") ? config.count("num_key_value_heads", heads)
                                                 : usual.kv_heads.value_or(heads)),
      head_size(config.count("head_dim", usual.head_size.value_or(width / heads), max_imported_head_size)) {
  if (head_size % 2 != 0) config.fail_invalid("head_dim", "an even head size");
  model.set("block_count", layers);
  model.set("context_length", context);
  model.set("embedding_length", width);
  model.set("feed_forward_length", config.count("intermediate_size", usual.hidden));
  model.set("vocab_size", config.count("vocab_size", usual.vocabulary));
  model.set("attention.head_count", heads);
  model.set("attention.head_count_kv", kv_heads);
  model.set("attention.key_length", head_size);
  model.set("attention.value_length", head_size);
  model.set("attention.layer_norm_rms_epsilon",
            static_cast<float>(config.positive("rms_norm_eps", usual.epsilon)));
  // A model that is published to embed needs no output layer.
  const bool embeds = import_pooling(model);
  model.add_embeddings("embed_tokens.weight", embeds || config.flag("tie_word_embeddings", usual.tied));
}

void require_activation(const Config& config, const std::string& key, const std::string& wanted) {
  const std::string found = config.text(key, wanted);
  if (found != wanted && !(wanted == "silu" && found == "swish")) config.refuse(key, wanted);
}

std::vector<bool> layers_of_kind(const Config& config, uint32_t layers, const std::string& kind,
                                 uint32_t period) {
  const std::vector<std::string> listed = config.texts("layer_types");
  if (!listed.empty() && listed.size() != layers)
    config.fail_invalid("layer_types", "an entry for each layer");
  std::vector<bool> marked(layers);
  for (uint32_t layer = 0; layer < layers; ++layer) {
    marked[layer] = listed.empty() ? (layer + 1) % period != 0 : listed[layer] == kind;
    if (!listed.empty() && !marked[layer] && listed[layer] != "full_attention")
      config.refuse("layer_types", "full_attention and " + kind);
  }
  return marked;
}

void import_window_pattern(const Config& config, uint32_t layers, uint32_t period, ImportedModel& model) {
  const std::vector<bool> sliding = layers_of_kind(config, layers, "sliding_attention", period);
  bool is_periodic = true;
  for (uint32_t layer = 0; layer < layers; ++layer)
    is_periodic &= sliding[layer] == ((layer + 1) % period != 0);
  model.set("attention.sliding_window_pattern", is_periodic ? MetadataValue(period) : MetadataValue(sliding));
}

void add_attention(const Layer& layer) {
  for (const std::string letter : {"q", "k", "v"})
    layer.add_with_bias("attn_" + letter, "self_attn." + letter + "_proj");
  layer.add_with_bias("attn_output", "self_attn.o_proj");
}

void add_mlp(const Layer& layer, const std::string& stored, const std::string& suffix) {
  for (const char* part : {"gate", "up", "down"})
    layer.add(fmt::format("ffn_{}{}", part, suffix), fmt::format("{}{}_proj", stored, part));
}

ExpertSizes::ExpertSizes(ImportedModel& model, uint32_t experts, uint32_t used, uint32_t hidden_size,
                         uint32_t model_width)
    : count(experts), hidden(hidden_size), width(model_width) {
  model.set("expert_count", experts);
  model.set("expert_used_count", used);
  model.set("expert_feed_forward_length", hidden_size);
}

void ExpertSizes::add_to(const Layer& layer) const {
  const bool is_numbered = layer.has("block_sparse_moe.gate.weight");
  const std::string block = is_numbered ? "block_sparse_moe." : "mlp.";
  layer.add("ffn_gate_inp", block + "gate");
  if (layer.has(block + "experts.gate_up_proj")) {
    layer.add_tensor("ffn_gate_up_exps.weight", block + "experts.gate_up_proj");
    return layer.add_tensor("ffn_down_exps.weight", block + "experts.down_proj");
  }
  const auto add = [&](const char* part, const char* number, int64_t rows, int64_t columns) {
    const std::string stored = is_numbered ? number : fmt::format("{}_proj", part);
    layer.add_stack(
        fmt::format("ffn_{}_exps.weight", part),
        [&](int64_t expert) { return fmt::format("{}experts.{}.{}.weight", block, expert, stored); },
        {count, rows, columns});
  };
  add("gate", "w1", hidden, width);
  add("up", "w3", hidden, width);
  add("down", "w2", width, hidden);
}

bool import_pooling(ImportedModel& model) {
  const Path list = model.folder() / "modules.json";
  if (!is_present(list)) return false;
  bool normalises = false;
  for (const nlohmann::json& module : read_json_file(list)) {
    const auto text = [&](const char* key) {
      return member(module, key).is_string() ? member(module, key).get<std::string>() : "";
    };
    if (const std::string type = text("type");
        type.ends_with(".Pooling") && is_contained_path(text("path"))) {
      model.set("pooling_type",
                pooling_type(Config::read(model.folder() / path_from_utf8(text("path")) / "config.json")));
    } else if (type.ends_with(".Normalize")) {
      normalises = true;
    } else if (!type.ends_with(".Transformer")) {
      fail(Code::unsupported,
           "{} has the module {}, which quern cannot run: it supports Transformer, Pooling and Normalize",
           to_utf8(list), printable(type));
    }
  }
  model.set("pooling_normalize", normalises);
  return true;
}

}  // namespace quern
