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

void require_whole_heads(const Config& config) {
  if (config.positive("partial_rotary_factor", 1) != 1) config.refuse("partial_rotary_factor", "only 1");
}

}  // namespace

void import_rope(const Config& config, uint32_t head_size, uint32_t context_length, ImportedModel& model) {
  // transformers 5 moved rope_theta and rope_scaling into rope_parameters, and still lets rope_scaling win.
  std::optional<Config> rope = config.section("rope_scaling");
  if (!rope) rope = config.section("rope_parameters");
  const double base = rope.value_or(config).positive("rope_theta", config.positive("rope_theta", 10000));
  model.set("rope.dimension_count", head_size);
  model.set("rope.freq_base", static_cast<float>(base));
  require_whole_heads(config);
  if (!rope) return;
  require_whole_heads(*rope);
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (rope->has(layer_type)) rope->refuse(layer_type, "one rope for all layers");
  }

  const std::string type_key = rope->is_set("rope_type") ? "rope_type" : "type";
  const std::string type = rope->text(type_key, "default");
  if (type == "linear") {
    model.set("rope.scaling.type", type);
    model.set("rope.scaling.factor", static_cast<float>(rope->positive("factor", std::nullopt)));
  } else if (type == "llama3") {
    const std::string key = "original_max_position_embeddings";
    const uint32_t original_context = config.count(key, rope->count(key, context_length));
    model.add_computed("rope_freqs.weight", llama3_divisors(*rope, base, head_size, original_context));
  } else if (type != "default") {
    rope->refuse(type_key, "default, linear and llama3");
  }
}

}  // namespace quern
