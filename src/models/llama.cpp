// Llama 2 and 3, Mistral and SmolLM2.
#include <cmath>

#include "base/error.h"
#include "models/architectures.h"

namespace quern {
namespace {

struct Config {
  explicit Config(const ModelFile& file)
      : width(file.count("embedding_length")),
        hidden(file.count("feed_forward_length")),
        heads(file.count("attention.head_count")),
        kv_heads(file.count("attention.head_count_kv", heads)),
        head_size(file.count("attention.key_length", width / heads)),
        window(file.count("attention.sliding_window", 0)),
        epsilon(file.real("attention.layer_norm_rms_epsilon")) {}

  int64_t width, hidden, heads, kv_heads, head_size, window;
  float epsilon;
};

std::vector<float> rope_frequencies(ModelFile& file, const Config& c) {
  const int64_t pairs = file.count("rope.dimension_count", c.head_size) / 2;
  const double base = file.real("rope.freq_base", 10000);
  const std::string scaling = file.text("rope.scaling.type", "linear");
  if (scaling != "linear" && scaling != "none") {
    file.note_problem(fmt::format("its rope scaling is {}; quern has linear and Llama 3's", scaling));
  }
  const float factor =
      scaling == "none" ? 1 : file.real("rope.scaling.factor", file.real("rope.scale_linear", 1));
  if (file.real("rope.scaling.attn_factor", 1) != 1) {
    file.note_problem("it sets rope.scaling.attn_factor, which quern does not apply");
  }
  // Llama 3's scaling is stored as a divisor for each frequency.
  std::vector<float> frequencies =
      file.numbers("rope_freqs.weight", pairs).value_or(std::vector(pairs, 1.0F));
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double unscaled = std::pow(base, -static_cast<double>(pair) / static_cast<double>(pairs));
    frequencies[pair] = static_cast<float>(unscaled / frequencies[pair] / (factor == 0 ? 1 : factor));
  }
  return frequencies;
}

Value attention(Value x, const Scope& w, const Config& c, const Decoder& decoder, Value rotations) {
  const auto project = [&](const char* name, int64_t heads) {
    return split_heads(linear(x, w[name], heads * c.head_size), heads);
  };
  const Value queries = rope(project("attn_q", c.heads), rotations);
  const Value keys = rope(project("attn_k", c.kv_heads), rotations);
  return decoder.attend(queries, keys, project("attn_v", c.kv_heads), c.window);
}

Value gated_mlp(Value x, const Scope& w, const Config& c) {
  const Value gate = silu(linear(x, w["ffn_gate"], c.hidden));
  return linear(gate * linear(x, w["ffn_up"], c.hidden), w["ffn_down"], c.width);
}

}  // namespace

Value llama(ModelFile& file, const Decoder& decoder) {
  if (file.count("expert_count", 0) > 0) {
    fail(Code::unsupported,
         "this model is a mixture of experts, which quern does not run: use a dense model");
  }
  const Config c(file);
  const Scope model{&file, ""};
  const Embeddings embeddings(model, c.width);
  const Value rotations = apply(ir::Rotations{rope_frequencies(file, c)}, decoder.positions());

  Value x = embeddings.embed(decoder.token_ids());
  for (int64_t layer = 0, layers = layer_count(file); layer < layers; ++layer) {
    const Scope w = model["blk"][std::to_string(layer)];
    x = x + linear(attention(rms_norm(x, w["attn_norm"], c.epsilon), w, c, decoder, rotations),
                   w["attn_output"], c.width);
    if (layer == layers - 1) x = decoder.wanted(x);
    x = x + gated_mlp(rms_norm(x, w["ffn_norm"], c.epsilon), w, c);
  }
  return embeddings.logits(rms_norm(x, model["output_norm"], c.epsilon));
}

}  // namespace quern
