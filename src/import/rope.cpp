#include "import/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace quern {
namespace {

// Pairs that turn often within the original context keep their frequency, those that turn rarely are slowed
// by the whole factor, and the frequencies between are blended.
std::vector<float> llama3_divisors(const Config& rope, double base, uint32_t head_size,
                                   double original_context) {
  const double factor = rope.positive("factor", std::nullopt);
  const double few_turns = rope.positive("low_freq_factor", std::nullopt);
  const double many_turns = rope.positive("high_freq_factor", std::nullopt);
  if (many_turns < few_turns) rope.fail_invalid("high_freq_factor", "at least low_freq_factor");
  std::vector<float> divisors(head_size / 2);
  for (uint32_t pair = 0; pair < divisors.size(); ++pair) {
    const double turns = original_context * std::pow(base, -2.0 * pair / head_size) / (2 * std::numbers::pi);
    const double kept =
        turns >= many_turns ? 1 : std::max((turns - few_turns) / (many_turns - few_turns), 0.0);
    divisors[pair] = static_cast<float>(1 / (kept + (1 - kept) / factor));
  }
  return divisors;
}

void import_yarn(const Config& rope, double factor, ImportedModel& model) {
  model.set("rope.scaling.type", std::string("yarn"));
  model.set("rope.scaling.factor", static_cast<float>(factor));
  model.set("rope.scaling.yarn_truncate", rope.flag("truncate", true));
  for (const std::string key : {"beta_fast", "beta_slow"}) {
    if (rope.is_set(key))
      model.set("rope.scaling.yarn_" + key, static_cast<float>(rope.positive(key, std::nullopt)));
  }
  if (rope.is_set("attention_factor")) {
    model.set("rope.scaling.yarn_attn_factor",
              static_cast<float>(rope.positive("attention_factor", std::nullopt)));
  } else if (rope.is_set("mscale") && rope.is_set("mscale_all_dim")) {
    rope.refuse("mscale", "YaRN with attention_factor or without");
  }
}

void import_long_rope(const Config& rope, double factor, uint32_t columns, double original_context,
                      ImportedModel& model) {
  for (const std::string length : {"long", "short"}) {
    const std::vector<double> divisors = rope.numbers(length + "_factor");
    if (divisors.size() != columns / 2)
      rope.fail_invalid(length + "_factor", "a number for each pair that turns");
    model.add_computed("rope_factors_" + length + ".weight", {divisors.begin(), divisors.end()});
  }
  const double gain =
      std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(std::max(original_context, 2.0)));
  model.set("rope.scaling.attn_factor", static_cast<float>(rope.positive("attention_factor", gain)));
}

}  // namespace

void import_rope(const Config& config, const Transformer& sizes, ImportedModel& model, const UsualRope& usual,
                 const std::string& layer_kind) {
  // transformers 5 moved rope_theta and rope_scaling into rope_parameters, and still lets rope_scaling win.
  std::optional<Config> own = config.section("rope_scaling");
  if (!own) own = config.section("rope_parameters");
  if (own && own->has(layer_kind)) own = own->section(layer_kind);
  const Config rope = own.value_or(config);
  for (const char* kind : {"full_attention", "sliding_attention"}) {
    if (own && rope.has(kind)) rope.refuse(kind, "one rope for all layers");
  }
  const std::string type_key = rope.is_set("rope_type") ? "rope_type" : "type";
  const std::string type = own ? rope.text(type_key, "default") : "default";
  const double base = rope.positive("rope_theta", config.positive("rope_theta", usual.base));

  const std::string share_key = "partial_rotary_factor";
  for (const Config& place : {config, rope}) {
    const double share = place.positive(share_key, 1);
    if (usual.share ? share > 1 : share != 1) place.refuse(share_key, usual.share ? "up to 1" : "only 1");
  }
  const double share = rope.positive(share_key, config.positive(share_key, usual.share.value_or(1)));
  const auto columns = static_cast<uint32_t>(sizes.head_size * share);
  model.set("rope.dimension_count", type == "proportional" ? sizes.head_size : columns);
  model.set("rope.freq_base", static_cast<float>(base));

  const std::string context_key = "original_max_position_embeddings";
  const uint32_t original_context = config.count(context_key, rope.count(context_key, sizes.context));
  const auto stretch = [&] {
    model.set("rope.scaling.original_context_length", original_context);
    return rope.positive("factor", static_cast<double>(sizes.context) / original_context);
  };
  if (type == "linear") {
    model.set("rope.scaling.type", type);
    model.set("rope.scaling.factor", static_cast<float>(rope.positive("factor", std::nullopt)));
  } else if (type == "llama3") {
    model.add_computed("rope_freqs.weight", llama3_divisors(rope, base, columns, original_context));
  } else if (type == "yarn" && !rope.is_set("long_factor")) {
    import_yarn(rope, stretch(), model);
  } else if (type == "longrope" || type == "su" || type == "yarn") {
    import_long_rope(rope, stretch(), columns, original_context, model);
  } else if (type == "proportional") {
    std::vector<float> divisors(sizes.head_size / 2, 1e30F);  // these pairs stand still
    std::fill_n(divisors.begin(), columns / 2, static_cast<float>(rope.positive("factor", 1)));
    model.add_computed("rope_freqs.weight", divisors);
  } else if (type != "default") {
    rope.refuse(type_key, "default, linear, llama3, yarn, longrope and proportional");
  }
}

}  // namespace quern
