#include "models/whisper.h"

#include <cmath>

#include "base/error.h"
#include "models/decoder.h"

namespace quern {
namespace {

constexpr float whisper_epsilon = 1e-5F;

// The encoder's or the decoder's sizes.
struct Stack {
  Stack(const ModelFile& file, const std::string& prefix)
      : width(file.count("embedding_length")),
        layers(file.count(prefix + "block_count")),
        heads(file.count(prefix + "attention.head_count")),
        hidden(file.count(prefix + "feed_forward_length")) {
    constexpr int64_t most_layers = 256;
    if (layers > most_layers)
      fail(Code::invalid_argument, "{} layers are over the limit of {}", layers, most_layers);
    if (width % heads != 0)
      fail(Code::invalid_argument, "{} heads do not divide a width of {}", heads, width);
  }

  float scale() const { return std::sqrt(static_cast<float>(heads) / static_cast<float>(width)); }
  Value project(Value x, const Scope& w) const { return split_heads(linear(x, w, width), heads); }
  Value feed_forward(Value x, const Scope& w) const {
    const Value h = layer_norm(x, w["ffn_norm"], whisper_epsilon);
    return x + linear(gelu(linear(h, w["ffn_up"], hidden)), w["ffn_down"], width);
  }

  int64_t width, layers, heads, hidden;
};

// The inputs that models/whisper.h adds to a decoder's, and what is done with them.
class Audio {
 public:
  Audio(ir::Builder& builder, const WhisperInfo& info, ir::Dim tokens) {
    const ir::Dim windows = builder.symbol("windows");
    pages_ = builder.symbol("audio pages");
    const auto input = [&](const char* label, ir::Dim length) {
      return builder.add(ir::Input{label, ir::Kind::indices, {length}});
    };
    features_ = builder.add(ir::Input{"features", ir::Kind::floats, {windows, info.frames(), info.bands}});
    slots_ = input("audio_slots", windows * info.audio_positions);
    positions_ = input("audio_positions", tokens);
    table_starts_ = input("audio_table_starts", tokens);
    page_table_ = input("audio_page_table", pages_);
  }

  Value features() const { return features_; }

  Value cache(Value keys, Value values) const {
    const ir::Shape shape = keys.type().shape;
    const Value empty = keys.builder->add(ir::KvCache{{pages_, shape[1], shape[2]}});
    return apply(ir::KvWrite{}, empty, keys, values, slots_);
  }

  Value attend(Value queries, Value cache, float scale) const {
    return apply(ir::Attention{scale}, queries, cache, positions_, table_starts_, page_table_);
  }

 private:
  ir::Dim pages_;
  Value features_, slots_, positions_, table_starts_, page_table_;
};

Value encode(ModelFile& file, const WhisperInfo& info, Value features) {
  const Stack c(file, "encoder.");
  const Scope w{&file, "enc."};
  Value x = gelu(conv(features, w["conv1"], c.width, {{3, 1, 1, 1}}));
  x = gelu(conv(x, w["conv2"], c.width, {{3, whisper::frames_per_position, 1, 1}}));
  x = x + file.floats("enc.position_embd.weight", {info.audio_positions, c.width});
  for (int64_t index = 0; index < c.layers; ++index) {
    const Scope layer = w.layer(index);
    const Value h = layer_norm(x, layer["attn_norm"], whisper_epsilon);
    const Value q = c.project(h, layer["attn_q"]);
    const Value k = c.project(h, layer["attn_k"]);
    const Value v = c.project(h, layer["attn_v"]);
    x = x + linear(apply(ir::FullAttention{c.scale()}, q, k, v), layer["attn_output"], c.width);
    x = c.feed_forward(x, layer);
  }
  return layer_norm(x, w["output_norm"], whisper_epsilon);
}

Value decode(ModelFile& file, const WhisperInfo& info, Decoder& decoder, const Audio& audio, Value encoded) {
  const Stack c(file, "");
  const Scope w{&file, ""};
  const Value heard = reshape(encoded, {encoded.type().shape[0] * info.audio_positions, c.width});
  std::vector<Value> caches;
  for (int64_t index = 0; index < c.layers; ++index) {
    const Scope layer = w.layer(index);
    const Value k = c.project(heard, layer["cross_attn_k"]);
    caches.push_back(audio.cache(k, c.project(heard, layer["cross_attn_v"])));
  }

  const Embeddings embeddings(w, c.width);
  Value x = embeddings.embed(decoder.token_ids());
  x = x + gather(w["position_embd"].matrix(info.text_positions, c.width), decoder.positions());
  for (int64_t index = 0; index < c.layers; ++index) {
    const Scope layer = w.layer(index);
    const Value h = layer_norm(x, layer["attn_norm"], whisper_epsilon);
    const Value q = c.project(h, layer["attn_q"]);
    const Value k = c.project(h, layer["attn_k"]);
    const Value v = c.project(h, layer["attn_v"]);
    x = x + linear(decoder.attend(q, k, v), layer["attn_output"], c.width);
    const Value asked =
        c.project(layer_norm(x, layer["cross_attn_norm"], whisper_epsilon), layer["cross_attn_q"]);
    x = x + linear(audio.attend(asked, caches[index], c.scale()), layer["cross_attn_output"], c.width);
    x = c.feed_forward(index + 1 == c.layers ? decoder.wanted(x) : x, layer);
  }
  return embeddings.logits(layer_norm(x, w["output_norm"], whisper_epsilon));
}

}  // namespace

WhisperModel build_whisper(const TensorSource& source, bool shows_encoder) {
  WhisperInfo info = read_whisper_info(source);
  ir::Builder builder("whisper");
  ModelFile file(source, builder);
  std::vector<Value> outputs;
  file.build([&] {
    LanguageModelInfo needs;
    Decoder decoder(builder, {}, needs);
    const Audio audio(builder, info, decoder.token_ids().type().shape[0]);
    const Value encoded = encode(file, info, audio.features());
    outputs.push_back(decode(file, info, decoder, audio, encoded));
    if (shows_encoder) outputs.push_back(encoded);
    if (const int64_t rows = outputs[0].type().columns(); rows != info.tokens.count) {
      file.note_problem(fmt::format("it has embeddings for {} tokens but its settings call for {}", rows,
                                    info.tokens.count));
    }
  });
  return {std::move(info), builder.finish(outputs)};
}

}  // namespace quern
