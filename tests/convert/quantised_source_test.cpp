// The expected formats were read from files that llama-quantize wrote for models of the same shapes.
#include "convert/quantised_source.h"

#include <atomic>
#include <limits>

#include "base/parallel.h"
#include "quant/codec.h"
#include "support/helpers.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Layers = std::vector<int>;

struct MemorySource : TensorSource {
  Metadata fields;
  std::vector<TensorInfo> infos;
  std::vector<Bytes> contents;
  mutable std::atomic<int64_t> rows_read = 0;

  void add(std::string name, std::vector<int64_t> shape, const Format& format = format::f32,
           const std::vector<float>& values = {}) {
    infos.push_back({std::move(name), std::move(shape), &format, std::string(format.name)});
    std::vector<uint8_t> bytes(infos.back().bytes());
    if (!values.empty()) encode(format, values, bytes);
    contents.push_back(Bytes::owning(std::move(bytes)));
  }

  const Metadata& metadata() const override { return fields; }
  std::span<const TensorInfo> tensors() const override { return infos; }
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override {
    rows_read += row_count;
    const int64_t row_bytes = infos[index].format->bytes_for(infos[index].columns());
    return {contents[index].data.subspan(first_row * row_bytes, row_count * row_bytes),
            contents[index].owner};
  }
};

struct Shape {
  std::string architecture = "llama";
  int layers = 16;
  int width = 256;
  uint32_t heads = 8;
  uint32_t kv_heads = 2;
  bool tied = false;
};
const Shape smollm2 = {.layers = 30, .width = 576, .heads = 9, .kv_heads = 3, .tied = true};
const Shape gpt2 = {.architecture = "gpt2", .layers = 12, .heads = 4, .kv_heads = 4, .tied = true};

std::shared_ptr<MemorySource> model(const Shape& shape) {
  auto source = std::make_shared<MemorySource>();
  source->fields.set("general.architecture", shape.architecture);
  source->fields.set(shape.architecture + ".attention.head_count", shape.heads);
  source->fields.set(shape.architecture + ".attention.head_count_kv", shape.kv_heads);
  const auto add = [&](std::string name) { source->add(std::move(name), {2, shape.width}, format::bf16); };
  add("token_embd.weight");
  if (shape.architecture == "gpt2") add("position_embd.weight");
  if (!shape.tied) add("output.weight");
  source->add("output_norm.weight", {shape.width}, format::bf16);
  for (int layer = 0; layer < shape.layers; ++layer) {
    for (const char* role :
         {shape.architecture == "gpt2" ? "attn_qkv" : "attn_v", "attn_output", "ffn_down"}) {
      add(fmt::format("blk.{}.{}.weight", layer, role));
    }
  }
  return source;
}

std::vector<float> noise(size_t count) {
  std::mt19937 random(1);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return values;
}

struct Converted {
  std::vector<std::string> warnings;
  std::shared_ptr<const TensorSource> source;

  Converted(std::shared_ptr<const TensorSource> input, std::string_view mix)
      : source(quantised(std::move(input), *find_mix(mix),
                         {.on_warning = [this](std::string_view text) { warnings.emplace_back(text); }})) {}

  std::string type_of(const std::string& name) const {
    for (const TensorInfo& tensor : source->tensors()) {
      if (tensor.name == name + ".weight") return tensor.type_name;
    }
    return "";
  }

  Layers layers_with(std::string_view role, std::string_view type) const {
    Layers layers;
    for (int layer = 0; layer < 100; ++layer) {
      if (type_of(fmt::format("blk.{}.{}", layer, role)) == type) layers.push_back(layer);
    }
    return layers;
  }
};

TEST(Mix, IsFoundInAnyCaseOrByItsShortName) {
  EXPECT_EQ(find_mix("iQ4_nl")->name, "IQ4_NL");
  EXPECT_EQ(find_mix("q4_k")->name, "Q4_K_M");
  EXPECT_EQ(find_mix("Q5_K")->name, "Q5_K_M");
  for (const char* name : {"", "q4", "q2_k", "q6_k_m", "q4_0 "}) EXPECT_EQ(find_mix(name), nullptr) << name;
  EXPECT_THAT(mix_names(), AllOf(testing::StartsWith("F32, F16, "), testing::EndsWith("Q5_K_M, Q6_K")));
}

TEST(FormatChoice, EveryMixHasItsFormatsAndFileType) {
  struct Row {
    std::string mix;
    uint32_t file_type;
    std::string most, output, most_if_narrow, output_if_narrow;
  };
  const Row rows[] = {
      {"f32", 0, "F32", "F32", "F32", "F32"},         {"f16", 1, "F16", "F16", "F16", "F16"},
      {"bf16", 32, "BF16", "BF16", "BF16", "BF16"},   {"q8_0", 7, "Q8_0", "Q8_0", "Q8_0", "Q8_0"},
      {"q4_0", 2, "Q4_0", "Q6_K", "Q4_0", "Q8_0"},    {"q4_1", 3, "Q4_1", "Q6_K", "Q4_1", "Q8_0"},
      {"q5_0", 8, "Q5_0", "Q6_K", "Q5_0", "Q8_0"},    {"q5_1", 9, "Q5_1", "Q6_K", "Q5_1", "Q8_0"},
      {"q4_k_s", 14, "Q4_K", "Q6_K", "Q5_0", "Q8_0"}, {"q4_k_m", 15, "Q4_K", "Q6_K", "Q5_0", "Q8_0"},
      {"q5_k_s", 16, "Q5_K", "Q6_K", "Q5_1", "Q8_0"}, {"q5_k_m", 17, "Q5_K", "Q6_K", "Q5_1", "Q8_0"},
      {"q6_k", 18, "Q6_K", "Q6_K", "Q8_0", "Q8_0"},   {"iq4_nl", 25, "IQ4_NL", "Q6_K", "IQ4_NL", "Q8_0"}};
  for (const Row& row : rows) {
    SCOPED_TRACE(row.mix);
    const Converted untied(model({}), row.mix);
    EXPECT_EQ(untied.type_of("blk.0.attn_output"), row.most);
    EXPECT_EQ(untied.type_of("token_embd"), row.most);
    EXPECT_EQ(untied.type_of("output"), row.output);
    EXPECT_EQ(untied.type_of("output_norm"), "F32");
    EXPECT_THAT(untied.warnings, IsEmpty());
    const Metadata& metadata = untied.source->metadata();
    EXPECT_EQ(std::get<uint32_t>(*metadata.find("general.file_type")), row.file_type);
    EXPECT_EQ(std::get<uint32_t>(*metadata.find("general.quantization_version")), 2U);
    EXPECT_EQ(metadata.string("general.architecture"), "llama");

    const Converted tied(model(gpt2), row.mix);
    EXPECT_EQ(tied.type_of("token_embd"), row.output);
    EXPECT_EQ(tied.type_of("position_embd"), "F32");

    const Converted narrow(model(smollm2), row.mix);
    EXPECT_EQ(narrow.type_of("blk.0.attn_output"), row.most_if_narrow);
    EXPECT_EQ(narrow.type_of("token_embd"), row.output_if_narrow);
  }
}

TEST(FormatChoice, MediumMixesWidenHalfOfTheLayers) {
  for (const char* mix : {"q4_k_m", "q5_k_m"}) {
    for (const char* role : {"attn_v", "ffn_down"}) {
      EXPECT_EQ(Converted(model({}), mix).layers_with(role, "Q6_K"), (Layers{0, 1, 4, 7, 10, 13, 14, 15}));
      EXPECT_EQ(Converted(model(smollm2), mix).layers_with(role, "Q8_0"),
                (Layers{0, 1, 2, 5, 8, 11, 14, 17, 20, 23, 26, 27, 28, 29}));
    }
    EXPECT_EQ(Converted(model(gpt2), mix).layers_with("attn_qkv", "Q6_K"), (Layers{0, 3, 6, 9, 10, 11}));
  }
}

TEST(FormatChoice, SmallMixesWidenTheFirstLayers) {
  const Converted small(model({}), "q4_k_s");
  EXPECT_EQ(small.layers_with("attn_v", "Q5_K"), (Layers{0, 1, 2, 3}));
  EXPECT_EQ(small.layers_with("ffn_down", "Q5_K"), (Layers{0, 1}));
  EXPECT_EQ(Converted(model({}), "iq4_nl").layers_with("ffn_down", "Q5_K"), (Layers{0, 1}));
  EXPECT_EQ(Converted(model({}), "q5_k_s").layers_with("ffn_down", "Q5_K").size(), 16U);
}

TEST(FormatChoice, SharedValuesAreWidened) {
  EXPECT_EQ(Converted(model({}), "iq4_nl").layers_with("attn_v", "Q5_K").size(), 16U);
  EXPECT_EQ(Converted(model(smollm2), "iq4_nl").layers_with("attn_v", "IQ4_NL").size(), 30U);
  EXPECT_EQ(Converted(model({.layers = 80, .kv_heads = 1}), "q4_k_m").layers_with("attn_v", "Q5_K").size(),
            40U);
  EXPECT_EQ(Converted(model({.layers = 80, .kv_heads = 8}), "q4_k_m").layers_with("attn_v", "Q4_K").size(),
            40U);
}

TEST(FormatChoice, AttentionIsWidenedBesideEightExperts) {
  const auto mixtral = model({});
  mixtral->fields.set("llama.expert_count", uint32_t{8});
  mixtral->add("blk.0.attn_k.weight", {2, 256});
  const std::pair<const char*, const char*> outputs[] = {
      {"q4_k_m", "Q5_K"}, {"q4_k_s", "Q5_K"}, {"iq4_nl", "Q5_K"}, {"q4_0", "Q4_0"}, {"q6_k", "Q6_K"}};
  for (const auto& [mix, output] : outputs) {
    const Converted converted(mixtral, mix);
    EXPECT_EQ(converted.type_of("blk.0.attn_k"), "Q8_0") << mix;
    EXPECT_EQ(converted.layers_with("attn_v", "Q8_0").size(), 16U) << mix;
    EXPECT_EQ(converted.type_of("blk.0.attn_output"), output) << mix;
  }
}

TEST(FormatChoice, Gemma4HasTablesByLayerAndLayersWithoutValues) {
  const auto gemma = model({.architecture = "gemma4", .layers = 0, .tied = true});
  gemma->fields.set("gemma4.attention.head_count_kv", std::vector<uint32_t>{2, 1});
  gemma->add("per_layer_token_embd.weight", {2, 256}, format::bf16);
  gemma->add("per_layer_model_proj.weight", {2, 256}, format::bf16);
  for (int layer = 0; layer < 12; layer += 2)
    gemma->add(fmt::format("blk.{}.attn_v.weight", layer), {2, 256});
  const Converted medium(gemma, "q4_k_m");
  EXPECT_EQ(medium.type_of("per_layer_token_embd"), "Q6_K");
  EXPECT_EQ(medium.layers_with("attn_v", "Q6_K"), (Layers{4, 10}));
  EXPECT_EQ(Converted(gemma, "q4_k_s").layers_with("attn_v", "Q5_K"), (Layers{0, 2, 4, 6}));
  EXPECT_EQ(Converted(gemma, "iq4_nl").layers_with("attn_v", "Q5_K").size(), 6U);
  for (const char* mix : {"q4_k_m", "q8_0"})
    EXPECT_EQ(Converted(gemma, mix).type_of("per_layer_model_proj"), "BF16");
}

TEST(FormatChoice, FallbacksGiveOneWarning) {
  EXPECT_THAT(Converted(model(smollm2), "q4_k_m").warnings,
              ElementsAre(AllOf(HasSubstr("91 of 92"), HasSubstr("token_embd.weight has rows of 576"))));
  const Converted odd(model({.width = 48}), "q8_0");  // llama-quantize refuses this one
  EXPECT_EQ(odd.type_of("blk.0.attn_v"), "F16");
  EXPECT_THAT(odd.warnings, ElementsAre(HasSubstr("gets F16, as Q8_0 needs a multiple of 32")));
}

TEST(FormatChoice, QuantisingTwiceGivesOneWarning) {
  const auto eight_bit = Converted(model({}), "q8_0").source;
  EXPECT_THAT(Converted(eight_bit, "q4_0").warnings, ElementsAre(HasSubstr("from Q8_0 to Q4_0")));
  EXPECT_THAT(Converted(eight_bit, "q8_0").warnings, IsEmpty());
  EXPECT_THAT(Converted(eight_bit, "f16").warnings, IsEmpty());
}

TEST(FormatChoice, AcceptsOddExtraTensors) {
  const auto input = std::make_shared<MemorySource>();
  input->add("empty.weight", {0, 256});
  input->add("scalar.weight", {});
  input->add("blk.99999999999999999999.attn_v.weight", {1, 256});
  input->add("blk.", {1, 256});
  input->infos.push_back({"counts.weight", {2, 256}, nullptr, "I64"});
  const Converted output(input, "q4_k_m");
  EXPECT_THAT(output.source->read(0, 0, 0).data, IsEmpty());
  EXPECT_EQ(output.type_of("scalar"), "F32");
  EXPECT_EQ(output.type_of("blk.99999999999999999999.attn_v"), "Q4_K");
  EXPECT_EQ(output.type_of("counts"), "I64");
}

TEST(QuantisedSource, ConvertsOnlyTheRowsAskedForOnAnyThread) {
  constexpr int64_t rows = 28;
  constexpr int64_t columns = 768;
  constexpr int64_t step = 7;
  auto values = noise(rows * columns);
  const auto input = std::make_shared<MemorySource>();
  input->add("blk.0.ffn_up.weight", {rows, columns}, format::bf16, values);
  decode(format::bf16, input->contents[0].data, values);
  std::vector<uint8_t> expected(format::q4_k.bytes_for(rows * columns));
  encode(format::q4_k, values, expected);

  const auto output = Converted(input, "q4_k_m").source;
  EXPECT_EQ(input->rows_read, 0);
  std::vector<Bytes> parts(rows / step);
  parallel_for(4, rows / step, [&](int64_t part, int) { parts[part] = output->read(0, part * step, step); });
  EXPECT_EQ(input->rows_read, rows);
  std::vector<uint8_t> joined;
  for (const Bytes& part : parts) joined.insert(joined.end(), part.data.begin(), part.data.end());
  EXPECT_EQ(joined, expected);
}

TEST(QuantisedSource, PassesThroughATensorThatHasItsFormat) {
  const auto input = std::make_shared<MemorySource>();
  input->add("blk.0.ffn_up.weight", {2, 32}, format::q8_0, noise(64));
  EXPECT_EQ(Converted(input, "q8_0").source->read(0, 1, 1).data.data(), &input->contents[0].data[34]);
}

TEST(QuantisedSource, AnErrorNamesTheTensor) {
  auto values = noise(64);
  values[40] = std::numeric_limits<float>::quiet_NaN();
  const auto input = std::make_shared<MemorySource>();
  input->add("blk.0.ffn_up.weight", {2, 32}, format::f16, values);
  const auto output = Converted(input, "q4_0").source;
  EXPECT_THAT(failure_of(Code::bad_file, [&] { output->read(0, 0, 2); }),
              HasSubstr("blk.0.ffn_up.weight: Q4_0 cannot hold the value nan"));
}

}  // namespace
}  // namespace quern
