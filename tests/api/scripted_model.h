// A tiny Llama whose greedy text is known, and a fixture that opens it through the C API.
#pragma once

#include <quern/quern.h>

#include <random>
#include <string>
#include <vector>

#include "client/handles.h"
#include "formats/gguf_writer.h"
#include "support/helpers.h"

namespace quern {

using client::call;
using client::Tokens;

// Embeddings are one-hot and the output matrix maps each token to the next in a script. The layer's weights
// are too small to change that, but make the logits depend on every earlier token.
class ScriptedModel final : public TensorSource {
 public:
  enum Token : int32_t { bos = 1, eos, first_byte, word = first_byte + 256, space, token_count };
  static constexpr int32_t byte(unsigned char value) { return first_byte + value; }

  // "?" is followed by " Yes", the three bytes of "€", "!" and the end. "a" and "b" follow each other.
  ScriptedModel() {
    describe();
    std::vector<float>& embedding = add("token_embd.weight", {token_count, width}, 0, 0);
    for (int32_t token = 0; token < token_count; ++token) embedding[token * width + token] = 1;
    std::vector<float>& output = add("output.weight", {token_count, width}, 0, 0.01F);
    for (const Tokens& script : {Tokens{byte('?'), word, byte(0xE2), byte(0x82), byte(0xAC), byte('!'), eos},
                                 Tokens{byte('a'), byte('b'), byte('a')}}) {
      for (size_t index = 1; index < script.size(); ++index)
        output[script[index] * width + script[index - 1]] = 2;
    }
    for (const std::string name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) {
      add(name + ".weight", {width}, 1, 0);
    }
    for (const std::string name :
         {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      add("blk.0." + name + ".weight", {width, width}, 0, 0.01F);
    }
  }

  Metadata& edit() { return metadata_; }
  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override {
    const auto* rows = reinterpret_cast<const uint8_t*>(values_[index].data() + first_row * width);
    return Bytes::owning({rows, rows + row_count * width * sizeof(float)});
  }

 private:
  static constexpr uint32_t width = 320;

  void describe() {
    metadata_.set("general.architecture", std::string("llama"));
    metadata_.set("llama.context_length", 64U);
    metadata_.set("llama.block_count", 1U);
    metadata_.set("llama.embedding_length", width);
    metadata_.set("llama.feed_forward_length", width);
    metadata_.set("llama.attention.head_count", 5U);
    metadata_.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);

    std::vector<std::string> tokens = {"<unk>", "<s>", "</s>"};
    std::vector<int32_t> kinds = {2, 3, 3};
    for (int value = 0; value < 256; ++value) tokens.push_back(fmt::format("<0x{:02X}>", value));
    kinds.resize(tokens.size(), 6);
    tokens.insert(tokens.end(), {"▁Yes", "▁"});
    kinds.resize(tokens.size(), 1);
    metadata_.set("tokenizer.ggml.model", std::string("llama"));
    metadata_.set("tokenizer.ggml.tokens", tokens);
    metadata_.set("tokenizer.ggml.token_type", kinds);
    metadata_.set("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
    metadata_.set("tokenizer.ggml.bos_token_id", uint32_t{bos});
    metadata_.set("tokenizer.ggml.eos_token_id", uint32_t{eos});
    metadata_.set("tokenizer.ggml.add_bos_token", true);
  }

  std::vector<float>& add(const std::string& name, std::vector<int64_t> shape, float centre, float spread) {
    tensors_.push_back({name, std::move(shape), &format::f32, "F32"});
    std::vector<float>& values = values_.emplace_back(tensors_.back().rows() * width);
    std::minstd_rand random(values_.size());
    for (float& value : values) value = centre + spread * (static_cast<float>(random() % 201) / 100 - 1);
    return values;
  }

  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::vector<std::vector<float>> values_;
};

class WithModel : public testing::Test {
 protected:
  void SetUp() override { open(ScriptedModel()); }
  void TearDown() override { close(); }

  // The context holds two sequences of 32 tokens, and takes 4 tokens in a step.
  void open(const ScriptedModel& file, const quern_runtime_options* runtime_options = nullptr,
            const quern_model_options* model_options = nullptr) {
    close();
    write_gguf(file, path_from_utf8(path), 1, {});
    call(quern_runtime_create, runtime_options, &runtime);
    call(quern_source_open, path.c_str(), nullptr, &source);
    call(quern_tokenizer_load, source, nullptr, &tokenizer);
    call(quern_model_load, runtime, source, model_options, &model);
    const quern_context_options options{
        .size = sizeof options, .context_tokens = 32, .batch_tokens = 4, .sequences = 2, .threads = 1};
    call(quern_context_create, model, &options, &context);
  }

  void close() {
    quern_context_free(std::exchange(context, nullptr));
    quern_model_free(std::exchange(model, nullptr));
    quern_tokenizer_free(std::exchange(tokenizer, nullptr));
    quern_source_free(std::exchange(source, nullptr));
    quern_runtime_free(std::exchange(runtime, nullptr));
  }

  Tokens held(int32_t sequence = 0) const {
    return client::tokens_from(quern_context_get_tokens, context, sequence);
  }

  // The last token's logits.
  std::vector<float> evaluate(const Tokens& tokens, int32_t sequence = 0) {
    std::vector<float> logits(ScriptedModel::token_count);
    const Tokens sequences(tokens.size(), sequence);
    const quern_batch batch{.size = sizeof batch,
                            .count = tokens.size(),
                            .tokens = tokens.data(),
                            .sequences = sequences.data(),
                            .logits = logits.data(),
                            .logits_capacity = logits.size()};
    call(quern_evaluate, context, &batch);
    return logits;
  }

  TemporaryFolder folder;
  std::string path = to_utf8(folder.path() / "scripted.gguf");
  quern_runtime* runtime = nullptr;
  quern_source* source = nullptr;
  quern_tokenizer* tokenizer = nullptr;
  quern_model* model = nullptr;
  quern_context* context = nullptr;
};

}  // namespace quern
