#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/json_file.h"
#include "formats/presence.h"
#include "import/convolution.h"
#include "import/families.h"
#include "import/layer.h"

namespace quern {
namespace {

// A processor that is saved whole nests its extractor's settings.
std::optional<Config> extractor_config(const Path& folder) {
  if (const auto processor = Config::read_if_present(folder / "processor_config.json")) {
    if (auto nested = processor->section("feature_extractor")) return nested;
  }
  return Config::read_if_present(folder / "preprocessor_config.json");
}

void describe_features(ImportedModel& model) {
  const std::optional<Config> config = extractor_config(model.folder());
  const auto count = [&](const char* key, uint32_t fallback) {
    return config ? config->count(key, fallback) : fallback;
  };
  model.set("audio.sample_rate", count("sampling_rate", 16000));
  model.set("audio.fft_size", count("n_fft", 512));
  model.set("audio.window_size", count("win_length", 400));
  model.set("audio.hop", count("hop_length", 160));
  const bool stated = config && config->has("preemphasis");
  model.set("audio.preemphasis",
            static_cast<float>(stated ? config->number("preemphasis").value_or(0) : 0.97));
}

// CTC only turns ids into text, so the pieces are enough. The rest of tokenizer.json is for encoding, with
// SentencePiece's precompiled normaliser, which neither quern nor GGUF has.
void describe_pieces(ImportedModel& model, uint32_t size, uint32_t blank) {
  constexpr int32_t normal = 1, control = 3, unused = 5;
  const Path path = model.folder() / "tokenizer.json";
  if (!is_present(path)) return;
  const nlohmann::json file = read_json_file(path);
  std::vector<std::string> pieces(size);
  std::vector<int32_t> types(size, unused);
  const auto put = [&](const nlohmann::json& id, const nlohmann::json& piece, int32_t type) {
    if (!id.is_number_unsigned() || !piece.is_string()) {
      fail(Code::bad_file, "{} does not list tokens with their ids: download it again", to_utf8(path));
    }
    if (id >= size && type == normal) {
      fail(Code::bad_file, "{} has more than the model's {} tokens: they do not belong together",
           to_utf8(path), size);
    }
    if (id >= size) return;
    pieces[id.get<size_t>()] = piece.get<std::string>();
    types[id.get<size_t>()] = type;
  };
  const nlohmann::json& listed = member(member(file, "model"), "vocab");
  if (listed.empty()) fail(Code::bad_file, "{} lists no tokens: download it again", to_utf8(path));
  size_t place = 0;
  for (const auto& [key, value] : listed.items()) {
    // BPE maps pieces to ids; Unigram lists pieces with their scores.
    if (value.is_array() && !value.empty()) {
      put(place++, value[0], normal);
    } else {
      put(value, key, normal);
    }
  }
  for (const nlohmann::json& added : member(file, "added_tokens")) {
    put(member(added, "id"), member(added, "content"), member(added, "special") == true ? control : normal);
  }
  std::vector<float> scores(size);
  for (uint32_t id = 0; id < size; ++id) {
    scores[id] = -static_cast<float>(id);
    if (types[id] == unused) pieces[id] = id == blank ? "<blank>" : fmt::format("[PAD{}]", id);
  }
  model.set_whole_key("tokenizer.ggml.model", std::string("llama"));
  model.set_whole_key("tokenizer.ggml.tokens", std::move(pieces));
  model.set_whole_key("tokenizer.ggml.token_type", std::move(types));
  model.set_whole_key("tokenizer.ggml.scores", std::move(scores));
}

// As a vector, which quantising leaves alone.
void add_head_bias(ImportedModel& model, const std::string& name, const std::string& stored) {
  if (const TensorInfo* tensor = model.stored(stored)) {
    model.add_computed(name, model.stored_floats(stored, 0, tensor->rows()));
  }
}

void add_subsampling(ImportedModel& model, int stages) {
  // The activations take places in the list too.
  const auto stored = [](int place) { return fmt::format("encoder.subsampling.layers.{}", place); };
  add_convolution(model, "subsampling.0.conv", stored(0));
  for (int stage = 1; stage < stages; ++stage) {
    add_depthwise(model, fmt::format("subsampling.{}.depthwise", stage), stored(3 * stage - 1));
    add_convolution(model, fmt::format("subsampling.{}.pointwise", stage), stored(3 * stage));
  }
  Layer(model, "subsampling.", "encoder.subsampling.").add_with_bias("output", "linear");
}

void add_block(ImportedModel& model, uint32_t index) {
  constexpr std::pair<const char*, const char*> plain_layers[] = {
      {"ffn1_norm", "norm_feed_forward1"},    {"ffn1_up", "feed_forward1.linear1"},
      {"ffn1_down", "feed_forward1.linear2"}, {"attn_norm", "norm_self_att"},
      {"attn_q", "self_attn.q_proj"},         {"attn_k", "self_attn.k_proj"},
      {"attn_v", "self_attn.v_proj"},         {"attn_position", "self_attn.relative_k_proj"},
      {"attn_output", "self_attn.o_proj"},    {"conv_norm", "norm_conv"},
      {"ffn2_norm", "norm_feed_forward2"},    {"ffn2_up", "feed_forward2.linear1"},
      {"ffn2_down", "feed_forward2.linear2"}, {"output_norm", "norm_out"}};
  const std::string block = fmt::format("blk.{}.", index);
  const std::string layer = fmt::format("encoder.layers.{}.", index);
  for (const auto& [name, stored] : plain_layers) Layer(model, block, layer).add_with_bias(name, stored);
  add_head_bias(model, block + "attn_content_bias", layer + "self_attn.bias_u");
  add_head_bias(model, block + "attn_position_bias", layer + "self_attn.bias_v");
  add_convolution(model, block + "conv_up", layer + "conv.pointwise_conv1");
  add_depthwise(model, block + "conv_depthwise", layer + "conv.depthwise_conv",
                BatchNorm{layer + "conv.norm"});
  add_convolution(model, block + "conv_down", layer + "conv.pointwise_conv2");
}

}  // namespace

void import_parakeet(const Config& config, ImportedModel& model) {
  const std::optional<Config> encoder = config.section("encoder_config");
  if (!encoder) config.fail_invalid("encoder_config", "an object with the encoder's settings");
  if (encoder->text("model_type", "parakeet_encoder") != "parakeet_encoder")
    encoder->refuse("model_type", "parakeet_encoder");
  if (encoder->text("hidden_act", "silu") != "silu") encoder->refuse("hidden_act", "silu");
  if (encoder->text("subsampler_hidden_act", "relu") != "relu")
    encoder->refuse("subsampler_hidden_act", "relu");

  const uint32_t blocks = encoder->count("num_hidden_layers", 24, max_imported_blocks);
  const int stages = std::ilogb(encoder->count("subsampling_factor", 8));
  const uint32_t vocabulary = config.count("vocab_size", 1025, 1 << 20);
  const double blank = config.number("pad_token_id").value_or(1024);
  if (!(blank >= 0 && blank < vocabulary))
    config.fail_invalid("pad_token_id", "the blank's id, below vocab_size");
  model.set("block_count", blocks);
  model.set("embedding_length", encoder->count("hidden_size", 1024));
  model.set("feed_forward_length", encoder->count("intermediate_size", 4096));
  model.set("attention.head_count", encoder->count("num_attention_heads", 8));
  model.set("convolution.kernel_size", encoder->count("conv_kernel_size", 9));
  model.set("subsampling.stage_count", static_cast<uint32_t>(stages));
  model.set("subsampling.channels", encoder->count("subsampling_conv_channels", 256));
  model.set("subsampling.kernel_size", encoder->count("subsampling_conv_kernel_size", 3));
  model.set("subsampling.stride", encoder->count("subsampling_conv_stride", 2));
  model.set("scale_input", encoder->flag("scale_input", true));
  model.set("vocab_size", vocabulary);
  model.set("blank_token_id", static_cast<uint32_t>(blank));
  model.set("audio.mel_bands", encoder->count("num_mel_bins", 80));
  describe_features(model);
  describe_pieces(model, vocabulary, static_cast<uint32_t>(blank));

  add_subsampling(model, stages);
  for (uint32_t index = 0; index < blocks; ++index) add_block(model, index);
  add_convolution(model, "output", "ctc_head");
}

}  // namespace quern
