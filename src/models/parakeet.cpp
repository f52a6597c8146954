#include "models/parakeet.h"

#include <cmath>

#include "base/error.h"
#include "models/blocks.h"

namespace quern {
namespace {

constexpr float parakeet_epsilon = 1e-5F;

ir::WindowAxis centred_axis(int64_t size, int64_t stride = 1) {
  return {size, stride, (size - 1) / 2, (size - 1) / 2};
}

// [frames, bands, 1] -> [steps, width]
Value subsample(Value x, const Scope& w, int64_t width) {
  constexpr int64_t most_stages = 8;
  const ModelFile& file = *w.file;
  const int64_t stages = file.count("subsampling.stage_count");
  const int64_t channels = file.count("subsampling.channels");
  if (stages > most_stages)
    fail(Code::unsupported, "the model subsamples {} times and the limit is {}", stages, most_stages);
  const ir::Window window(
      2, centred_axis(file.count("subsampling.kernel_size"), file.count("subsampling.stride")));
  x = relu(conv(x, w["0"]["conv"], channels, window));
  for (int64_t index = 1; index < stages; ++index) {
    const Scope stage = w[std::to_string(index)];
    x = relu(linear(depthwise_conv(x, stage["depthwise"], window), stage["pointwise"], channels));
  }
  const ir::Shape shape = x.type().shape;
  x = linear(reshape(transpose(x, {0, 2, 1}), {shape[0], channels * shape[1].constant}), w["output"], width);
  return file.flag("scale_input", true) ? x * std::sqrt(static_cast<float>(width)) : x;
}

Value feed_forward(Value x, const Scope& w, const std::string& name) {
  const Value h = layer_norm(x, w[name + "_norm"], parakeet_epsilon);
  return linear(silu(linear(h, w[name + "_up"], w.file->count("feed_forward_length"))), w[name + "_down"],
                x.type().columns());
}

Value attention(Value x, Value distances, const Scope& w, int64_t heads) {
  const int64_t width = x.type().columns();
  const int64_t size = width / heads;
  const Value h = layer_norm(x, w["attn_norm"], parakeet_epsilon);
  const Value queries = linear(h, w["attn_q"], width);
  const Value content_queries = split_heads(queries + w.vector("attn_content_bias", width), heads);
  const Value position_queries = split_heads(queries + w.vector("attn_position_bias", width), heads);
  const Value keys = split_heads(linear(h, w["attn_k"], width), heads);
  const Value values = split_heads(linear(h, w["attn_v"], width), heads);
  const Value position_keys = split_heads(linear(distances, w["attn_position"], width), heads);
  const ir::FullAttention op{1 / std::sqrt(static_cast<float>(size))};
  return linear(apply(op, content_queries, keys, values, position_queries, position_keys), w["attn_output"],
                width);
}

Value convolution(Value x, const Scope& w) {
  const int64_t width = x.type().columns();
  const Value both = linear(layer_norm(x, w["conv_norm"], parakeet_epsilon), w["conv_up"], 2 * width);
  const Value gate = sigmoid(slice(both, width, width));
  const ir::Window window = {centred_axis(w.file->count("convolution.kernel_size"))};
  return linear(silu(depthwise_conv(slice(both, 0, width) * gate, w["conv_depthwise"], window)),
                w["conv_down"], width);
}

Value conformer_block(Value x, Value distances, const Scope& w, int64_t heads) {
  x = x + feed_forward(x, w, "ffn1") * 0.5F;
  x = x + attention(x, distances, w, heads);
  x = x + convolution(x, w);
  x = x + feed_forward(x, w, "ffn2") * 0.5F;
  return layer_norm(x, w["output_norm"], parakeet_epsilon);
}

}  // namespace

ParakeetModel build_parakeet(const TensorSource& source) {
  ir::Builder builder("parakeet");
  ModelFile file(source, builder);
  const Scope w{&file};
  const auto setting = [&](const char* key) { return static_cast<int>(file.count(key)); };
  ParakeetInfo info{.width = file.count("embedding_length"),
                    .vocabulary = file.count("vocab_size"),
                    .sample_rate = setting("audio.sample_rate"),
                    .fft_size = setting("audio.fft_size"),
                    .window_size = setting("audio.window_size"),
                    .hop = setting("audio.hop"),
                    .bands = setting("audio.mel_bands"),
                    .preemphasis = file.real("audio.preemphasis")};
  const int64_t heads = file.count("attention.head_count");
  const int64_t blank = source.metadata().integer("parakeet.blank_token_id").value_or(-1);
  if (info.width % heads != 0 || info.width % 2 != 0 || blank < 0 || blank >= info.vocabulary) {
    fail(Code::bad_file,
         "a width of {} in {} heads, with blank {} of {} tokens, makes no model: download it again",
         info.width, heads, blank, info.vocabulary);
  }
  info.blank = static_cast<int32_t>(blank);

  Value logits;
  file.build([&] {
    const ir::Dim frames = builder.symbol("frames");
    const Value features = builder.add(ir::Input{"features", ir::Kind::floats, {frames, info.bands, 1}});
    Value x = subsample(features, w["subsampling"], info.width);
    info.steps = x.type().shape[0];
    const Value distances =
        builder.add(ir::Input{"distances", ir::Kind::floats, {info.steps * 2 - 1, info.width}});
    for (int64_t index = 0, blocks = layer_count(file); index < blocks; ++index) {
      x = conformer_block(x, distances, w.layer(index), heads);
    }
    logits = linear(x, w["output"], info.vocabulary);
  });
  return {builder.finish({logits}), info};
}

std::vector<float> distance_codes(int64_t steps, int64_t width) {
  std::vector<float> codes((2 * steps - 1) * width);
  for (int64_t column = 0; column < width; column += 2) {
    const double frequency = std::pow(10000.0, -static_cast<double>(column) / static_cast<double>(width));
    for (int64_t distance = 0; distance < steps; ++distance) {
      const auto sine = static_cast<float>(std::sin(frequency * static_cast<double>(distance)));
      const auto cosine = static_cast<float>(std::cos(frequency * static_cast<double>(distance)));
      float* ahead = &codes[(steps - 1 + distance) * width + column];
      float* behind = &codes[(steps - 1 - distance) * width + column];
      ahead[0] = -sine;
      behind[0] = sine;
      ahead[1] = behind[1] = cosine;
    }
  }
  return codes;
}

}  // namespace quern
