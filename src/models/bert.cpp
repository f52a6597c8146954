// BERT, and nomic-bert, which has rotary positions and a gate. Every token sees its whole text.
#include "models/architectures.h"
#include "models/layer_parts.h"

namespace quern {
namespace {

// A text is of the first type.
Value with_token_type(Value x, ModelFile& file) {
  const TensorInfo* types = file.find("token_types.weight");
  if (types == nullptr) return x;
  const ir::Weight table = file.stored(types->name, {types->rows(), x.type().columns()});
  return x + file.as_floats(viewed(table, ir::Slice{0, 0, 1}));
}

Value encoder(ModelFile& file, Decoder& decoder, bool is_nomic) {
  const int64_t width = file.count("embedding_length");
  const int64_t hidden = file.count("feed_forward_length");
  const Heads heads(file);
  const float epsilon = file.real("attention.layer_norm_epsilon");
  const Scope model{&file, ""};
  const Embeddings embeddings(model, width);
  std::optional<Rotary> rotary;
  if (is_nomic) rotary.emplace(file, decoder, Rotary::settings_of(file, heads.size, 1000));

  Value x = with_token_type(embeddings.embed(decoder.token_ids()), file);
  if (!is_nomic)
    x = x + gather(model["position_embd"].matrix(file.count("context_length"), width), decoder.positions());
  x = layer_norm(x, model["token_embd_norm"], epsilon);
  for (int64_t layer = 0, layers = layer_count(file); layer < layers; ++layer) {
    const Scope w = model.layer(layer);
    const Projections project = Projections::of(w, heads, width);
    const auto placed = [&](const Linear& projection, int64_t count) {
      return rotary ? rotary->heads(x, projection, count) : split_heads(projection(x), count);
    };
    const Value queries = placed(project.queries, heads.queries);
    const Value keys = placed(project.keys, heads.keys);
    x = x + linear(decoder.attend(queries, keys, split_heads(project.values(x), heads.keys)),
                   w["attn_output"], width);
    x = layer_norm(layer == layers - 1 ? decoder.wanted(x) : x, w["attn_output_norm"], epsilon);
    x = x + (is_nomic ? gated_mlp(x, w, hidden, ir::silu)
                      : linear(gelu(linear(x, w["ffn_up"], hidden)), w["ffn_down"], width));
    x = steered(layer_norm(x, w["layer_output_norm"], epsilon), w);
  }
  return decoder.finish(x, embeddings);
}

}  // namespace

Value bert(ModelFile& file, Decoder& decoder) { return encoder(file, decoder, false); }
Value nomic_bert(ModelFile& file, Decoder& decoder) { return encoder(file, decoder, true); }

}  // namespace quern
