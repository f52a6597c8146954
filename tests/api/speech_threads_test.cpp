#include <quern/speech.h>

#include <cmath>
#include <future>

#include "support/helpers.h"

namespace quern {
namespace {

// A small English-only Whisper with random weights, in whisper.cpp's format.
class RandomWhisper {
 public:
  RandomWhisper() {
    put({tokens, audio_positions, width, 1, 1, text_positions, width, 1, 1, bands, 0, bands, 201});
    bytes.append(sizeof(float) * bands * 201, '\0');
    put({text_tokens});
    for (int32_t token = 0; token < text_tokens; ++token) {
      put({token < 256 ? 1 : 2});
      if (token >= 256) bytes += static_cast<char>(token / 256);
      bytes += static_cast<char>(token % 256);
    }
    layer("encoder.conv1", {3, bands, width});
    layer("encoder.conv2", {3, width, width});
    tensor("encoder.positional_embedding", {width, audio_positions});
    tensor("decoder.positional_embedding", {width, text_positions});
    tensor("decoder.token_embedding.weight", {width, tokens});
    for (const char* name : {"encoder.ln_post", "decoder.ln"}) layer(name, {width});
    for (const std::string name :
         {"encoder.blocks.0.attn", "decoder.blocks.0.attn", "decoder.blocks.0.cross_attn"}) {
      layer(name + "_ln", {width});
      for (const char* part : {".query", ".key", ".value", ".out"}) layer(name + part, {width, width});
    }
    for (const std::string name : {"encoder.blocks.0.mlp", "decoder.blocks.0.mlp"}) {
      layer(name + "_ln", {width});
      for (const char* part : {".0", ".2"}) layer(name + part, {width, width});
    }
  }

  std::string bytes = "lmgg";

 private:
  static constexpr int32_t tokens = 51864, text_tokens = 50256, width = 8, bands = 8;
  static constexpr int32_t audio_positions = 100, text_positions = 16;

  void put(const std::vector<int32_t>& words) {
    bytes.append(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int32_t));
  }

  // The innermost axis is first.
  void tensor(const std::string& name, const std::vector<int32_t>& shape) {
    put({static_cast<int32_t>(shape.size()), static_cast<int32_t>(name.size()), 0});
    put(shape);
    bytes += name;
    int32_t count = 1;
    for (const int32_t size : shape) count *= size;
    while (count-- > 0) {
      const float value = static_cast<float>(random_() % 2001) / 1000 - 1;
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  void layer(const std::string& name, const std::vector<int32_t>& shape) {
    tensor(name + ".weight", shape);
    tensor(name + ".bias", {shape.back()});
  }

  std::minstd_rand random_;
};

// Of a chirp: each segment's tokens, and then their mean log probability.
std::vector<double> heard_by(const quern_speech_model* model, int pitch) {
  std::vector<float> samples(8000);
  for (size_t index = 0; index < samples.size(); ++index)
    samples[index] = static_cast<float>(0.5 * std::sin(2e-5 * pitch * static_cast<double>(index * index)));
  const quern_audio audio{
      .size = sizeof audio, .samples = samples.data(), .sample_count = samples.size(), .sample_rate = 8000};
  std::vector<double> heard;
  const quern_transcribe_options options{.size = sizeof options,
                                         .flags = QUERN_SPEECH_NO_TIMESTAMPS | QUERN_SPEECH_NO_FALLBACK,
                                         .threads = pitch,
                                         .user = &heard,
                                         .on_segment = [](void* user, const quern_segment* segment) {
                                           auto& all = *static_cast<std::vector<double>*>(user);
                                           all.insert(all.end(), segment->tokens,
                                                      segment->tokens + segment->token_count);
                                           all.push_back(segment->average_log_probability);
                                           return 1;
                                         }};
  EXPECT_EQ(quern_transcribe(model, &audio, &options, nullptr), QUERN_OK);
  return heard;
}

TEST(SpeechThreads, ShareOneModel) {
  const TemporaryFolder folder;
  const std::string path = to_utf8(folder.write("model.bin", RandomWhisper().bytes));
  quern_runtime* runtime = nullptr;
  quern_source* source = nullptr;
  quern_speech_model* model = nullptr;
  quern_error* error = nullptr;
  ASSERT_EQ(quern_runtime_create(nullptr, &runtime, &error), QUERN_OK) << quern_error_message(error);
  ASSERT_EQ(quern_source_open(path.c_str(), nullptr, &source, &error), QUERN_OK)
      << quern_error_message(error);
  const quern_model_options unknown_flag{.size = sizeof unknown_flag, .flags = 2};
  EXPECT_EQ(quern_speech_model_load(runtime, source, &unknown_flag, &model, nullptr), QUERN_INVALID_ARGUMENT);
  ASSERT_EQ(quern_speech_model_load(runtime, source, nullptr, &model, &error), QUERN_OK)
      << quern_error_message(error);
  quern_source_free(source);
  quern_runtime_free(runtime);

  // Together first, so that anything made on first use is made by both.
  auto other = std::async(std::launch::async, heard_by, model, 1);
  const std::vector<double> high = heard_by(model, 2);
  const std::vector<double> low = other.get();
  EXPECT_NE(low, high);
  EXPECT_EQ(low, heard_by(model, 1));
  EXPECT_EQ(high, heard_by(model, 2));
  quern_speech_model_free(model);
}

}  // namespace
}  // namespace quern
