#include "import/import.h"

#include "formats/samples.h"

namespace quern {
namespace {

using Shapes = std::vector<std::pair<std::string, std::vector<int64_t>>>;

const std::string tied_llama =
    R"("model_type":"llama","tie_word_embeddings":true,"hidden_size":12,"num_attention_heads":2)";

class Import : public testing::Test {
 protected:
  // Tensors with the same shape get the same values. `word_bytes` is 2 for F16 and 4 for F32.
  void write_weights(const Shapes& shapes, int word_bytes = 2) {
    std::string header = R"({"__metadata__":{})";
    std::string data;
    for (const auto& [name, shape] : shapes) {
      const size_t start = data.size();
      data += random_bytes(shape[0] * (shape.size() > 1 ? shape[1] : 1) * word_bytes, 1);
      const std::string sizes =
          std::to_string(shape[0]) + (shape.size() > 1 ? fmt::format(",{}", shape[1]) : "");
      header += fmt::format(R"(,"{}":{{"dtype":"F{}","shape":[{}],"data_offsets":[{},{}]}})", name,
                            word_bytes * 8, sizes, start, data.size());
    }
    folder.write("model.safetensors", safetensors_file(header + "}", data));
  }

  std::shared_ptr<const TensorSource> open(const std::string& settings) {
    folder.write("config.json", "{" + settings + "}");
    return import_folder(folder.path());
  }

  std::vector<std::string> names(const std::string& settings) {
    const auto source = open(settings);
    std::vector<std::string> result;
    for (const TensorInfo& tensor : source->tensors()) result.push_back(tensor.name);
    return result;
  }

  std::string message(Code code, const std::string& settings) {
    return failure_of(code, [&] { open(settings); });
  }

  TemporaryFolder folder;
};

void expect_ranges_agree_with_the_whole(const TensorSource& source) {
  ASSERT_EQ(source.tensors().size(), 2U);
  const std::array wholes = {read_whole(source, 0), read_whole(source, 1)};
  for (int64_t first = 0; first < 40; ++first) {
    for (int64_t count = 0; count <= 40; ++count) {
      for (size_t index = 0; index < 2; ++index) {
        const int64_t rows = source.tensors()[index].rows();
        if (first + count > rows) continue;
        const size_t row_bytes = wholes[index].size() / rows;
        ASSERT_EQ(text_of(source.read(index, first, count)),
                  wholes[index].substr(first * row_bytes, count * row_bytes));
      }
    }
  }
  failure_of(Code::invalid_argument, [&] { source.read(0, 1, source.tensors()[0].rows()); });
}

TEST_F(Import, AnyRangeOfRowsAgreesWithTheWhole) {
  for (const int word_bytes : {2, 4}) {
    write_weights({{"model.layers.0.self_attn.q_proj.weight", {12, 5}},
                   {"model.layers.0.self_attn.k_proj.weight", {12, 3}},
                   {"h.0.mlp.c_fc.weight", {19, 37}},
                   {"h.0.mlp.c_proj.weight", {37, 19}}},
                  word_bytes);
    expect_ranges_agree_with_the_whole(*open(tied_llama));
    expect_ranges_agree_with_the_whole(*open(R"("model_type":"gpt2")"));
  }
}

TEST_F(Import, DoesNotCopyWhatItDoesNotChange) {
  write_weights({{"model.embed_tokens.weight", {5, 12}}});
  const auto source = open(tied_llama);
  const Bytes whole = source->read(0, 0, 5);
  EXPECT_EQ(source->read(0, 2, 1).data.data(), &whole.data[2 * 24]);
}

TEST_F(Import, StoresTiedEmbeddingsOnce) {
  const std::string untied = R"("model_type":"llama")";
  write_weights({{"model.embed_tokens.weight", {5, 12}}, {"lm_head.weight", {5, 12}}, {"extra", {3}}});
  EXPECT_THAT(names(tied_llama), ElementsAre("token_embd.weight"));
  EXPECT_THAT(names(untied), ElementsAre("token_embd.weight", "output.weight"));
  write_weights({{"lm_head.weight", {5, 12}}});
  EXPECT_THAT(names(tied_llama), ElementsAre("token_embd.weight"));
  write_weights({{"model.embed_tokens.weight", {5, 12}}});
  EXPECT_THAT(message(Code::bad_file, untied), HasSubstr("lack lm_head.weight"));
}

TEST_F(Import, NamesAModelInTheHubCache) {
  const Path config =
      folder.write("models--owner--Tiny-1M/snapshots/abc/config.json", "{" + tied_llama + "}");
  folder.write("models--owner--Tiny-1M/snapshots/abc/model.safetensors", safetensors_file("{}", ""));
  EXPECT_EQ(import_folder(config.parent_path() / "")->metadata().string("general.name"), "Tiny-1M");
}

TEST_F(Import, DoesNotTakeABrokenLinkForAModelWithoutPooling) {
  write_weights({});
  create_symlink(folder.path() / "lost blob", folder.path() / "modules.json");
  EXPECT_THAT(message(Code::not_found, R"("model_type":"bert")"), HasSubstr("modules.json"));
}

TEST_F(Import, RefusesByNameWhatItCannotRun) {
  write_weights({});
  const std::vector<std::pair<std::string, std::string>> settings = {
      {"null", "gives no model_type"},
      {R"("mamba")", R"(model_type to "mamba", which quern cannot run: it supports bert, gemma2)"},
      {R"("llama","hidden_act":"gelu")", R"(hidden_act to "gelu")"},
      {R"("llama","quantization_config":{"quant_method":"awq"})", "awq"},
      {R"("llama","rope_scaling":{"type":"dynamic"})", R"(rope_scaling.type to "dynamic")"},
      {R"("llama","rope_parameters":{"rope_type":"axial"})", R"(rope_parameters.rope_type to "axial")"},
      {R"("llama","rope_parameters":{"full_attention":{}})", "full_attention"},
      {R"("llama","rope_parameters":{"partial_rotary_factor":0.5})", "partial_rotary_factor to 0.5"},
      {R"("llama","partial_rotary_factor":0.5)", "partial_rotary_factor to 0.5"},
      {R"("mistral","layer_types":["full_attention"])", "layer_types"},
      {R"("gpt2","activation_function":"gelu")", "activation_function"},
      {R"("gpt2","scale_attn_weights":false)", "scale_attn_weights"},
      {R"("gpt2","scale_attn_by_inverse_layer_idx":true)", "scale_attn_by_inverse_layer_idx"},
      {R"("gpt2","add_cross_attention":true)", "add_cross_attention"}};
  for (const auto& [setting, cause] : settings) {
    EXPECT_THAT(message(Code::unsupported, R"("model_type":)" + setting), HasSubstr(cause));
  }
}

TEST_F(Import, NamesWhatIsWrongWithAFolder) {
  EXPECT_THAT(failure_of(Code::not_found, [&] { import_folder(folder.path()); }), HasSubstr("config.json"));
  write_weights({{"model.layers.0.self_attn.q_proj.weight", {10, 12}}, {"h.0.mlp.c_fc.weight", {4}}});
  EXPECT_THAT(message(Code::bad_file, tied_llama),
              HasSubstr("10 outputs, but config.json gives 2 heads of 6"));
  const std::vector<std::pair<std::string, std::string>> settings = {
      {R"("gpt2")", "c_fc.weight has 1 axes"},
      {R"("llama","num_attention_heads":0)", "num_attention_heads to 0"},
      {R"("llama","num_hidden_layers":1000000000)", "from 1 to 4,096"},
      {R"("llama","hidden_size":"576")", "hidden_size"},
      {R"("llama","hidden_size":1.5)", "hidden_size to 1.5"},
      {R"("llama","head_dim":7)", "even head size"},
      {R"("llama","mlp_bias":"no")", "true or false"},
      {R"("llama","rms_norm_eps":NaN)", "rms_norm_eps to nan"},
      {R"("llama","rope_scaling":2)", "an object"},
      {R"("llama","rope_scaling":{"type":"linear"})", "gives no rope_scaling.factor"}};
  for (const auto& [setting, cause] : settings) {
    EXPECT_THAT(message(Code::bad_file, R"("model_type":)" + setting), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace quern
