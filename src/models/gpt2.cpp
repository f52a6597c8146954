// GPT-2.
#include "models/architectures.h"

namespace quern {
namespace {

Value attention(Value x, const Scope& w, int64_t heads, Decoder& decoder) {
  const int64_t width = x.type().columns();
  const Value joined = linear(x, w["attn_qkv"], 3 * width);
  const auto part = [&](int64_t index) { return split_heads(slice(joined, index * width, width), heads); };
  const Value queries = part(0);
  const Value keys = part(1);
  return linear(decoder.attend(queries, keys, part(2)), w["attn_output"], width);
}

}  // namespace

Value gpt2(ModelFile& file, Decoder& decoder) {
  const int64_t width = file.count("embedding_length");
  const int64_t hidden = file.count("feed_forward_length");
  const int64_t heads = file.count("attention.head_count");
  const float epsilon = file.real("attention.layer_norm_epsilon");
  const Scope model{&file, ""};
  const Embeddings embeddings(model, width);

  Value x = embeddings.embed(decoder.token_ids());
  x = x + gather(model["position_embd"].matrix(file.count("context_length"), width), decoder.positions());
  for (int64_t layer = 0, layers = layer_count(file); layer < layers; ++layer) {
    const Scope w = model.layer(layer);
    x = x + attention(layer_norm(x, w["attn_norm"], epsilon), w, heads, decoder);
    if (layer == layers - 1) x = decoder.wanted(x);
    x = x + linear(gelu_tanh(linear(layer_norm(x, w["ffn_norm"], epsilon), w["ffn_up"], hidden)),
                   w["ffn_down"], width);
    x = steered(x, w);
  }
  return decoder.finish(layer_norm(x, model["output_norm"], epsilon), embeddings);
}

}  // namespace quern
