// What the importers of language models share.
#pragma once

#include "import/families.h"
#include "import/layer.h"

namespace quern {

// For the keys that a config lacks.
struct Usual {
  uint32_t layers = 32, width = 4096, hidden = 11008, vocabulary = 32000, context = 2048, heads = 32;
  std::optional<uint32_t> kv_heads;   // otherwise as many
  std::optional<uint32_t> head_size;  // otherwise a head's share of the width
  double epsilon = 1e-6;
  bool tied = false;
};

struct Transformer {
  // Sets the keys for these and the other sizes, and adds the embeddings.
  Transformer(const Config& config, const Usual& usual, ImportedModel& model);

  uint32_t layers, width, context, heads, kv_heads, head_size;
};

void require_activation(const Config& config, const std::string& key, const std::string& wanted);
// For each layer: is it of `kind`, as against "full_attention"? If the config lists none, all but the last of
// each period are.
std::vector<bool> layers_of_kind(const Config& config, uint32_t layers, const std::string& kind,
                                 uint32_t period);

// Sets the key, as a period if the layers keep to this one.
void import_window_pattern(const Config& config, uint32_t layers, uint32_t period, ImportedModel& model);

// q_proj, k_proj, v_proj and o_proj, with any biases; and gate_proj, up_proj and down_proj.
void add_attention(const Layer& layer);
void add_mlp(const Layer& layer, const std::string& stored = "mlp.", const std::string& suffix = "");

struct ExpertSizes {
  // Sets their keys.
  ExpertSizes(ImportedModel& model, uint32_t experts, uint32_t used, uint32_t hidden_size,
              uint32_t model_width);
  // The router and the stacks, however the checkpoint names and joins them.
  void add_to(const Layer& layer) const;

  int64_t count, hidden, width;
};

// Sets the keys for what sentence-transformers' files in the folder say. False if there are none.
bool import_pooling(ImportedModel& model);

}  // namespace quern
