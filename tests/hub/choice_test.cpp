#include "hub/choice.h"

#include "base/contained_path.h"
#include "support/helpers.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

FileChoice choose(const FileNames& files, std::string_view quant) {
  return choose_files(files, quant, "a/b");
}

std::string pick(const FileNames& files, std::string_view quant) {
  return choose(files, quant).files.front();
}

std::string refusal(const FileNames& files, std::string_view quant) {
  return failure_of(Code::not_found, [&] { choose(files, quant); });
}

TEST(HubName, SplitsRepositoryFromQuant) {
  const auto parts = [](std::string_view text) {
    const HubName name = parse_hub_name(text).value_or(HubName{"refused", ""});
    return name.repository + " " + name.quant;
  };
  EXPECT_EQ(parts("openai-community/gpt2"), "openai-community/gpt2 ");
  EXPECT_EQ(parts("a_1/Llama-3.2-1B-GGUF:q4_k_m"), "a_1/Llama-3.2-1B-GGUF q4_k_m");
  EXPECT_EQ(parts("a/b:UD-Q4_K_XL"), "a/b UD-Q4_K_XL");
}

TEST(HubName, RefusesPathsAndAddresses) {
  for (const char* text : {"",
                           "gpt2",
                           "/a",
                           "a/",
                           "a/b/c",
                           "./a",
                           "../a",
                           "a/..",
                           "~/a",
                           "a/b:",
                           "a/b:c:d",
                           "a:b/c",
                           "a/b:../c",
                           "a b/c",
                           "a\\b/c",
                           "a--b/c",
                           "a/b..c",
                           "a/-b",
                           "a/b.git",
                           "a/b?c",
                           "а/б",
                           "C:/a",
                           "https://huggingface.co/a/b"}) {
    EXPECT_FALSE(parse_hub_name(text)) << text;
  }
  EXPECT_TRUE(parse_hub_name("a/" + std::string(96, 'b')));
  EXPECT_FALSE(parse_hub_name("a/" + std::string(97, 'b')));
}

TEST(HubName, IsCheckedAgainWhenBuiltByHand) {
  const TemporaryFolder folder;
  const HubSettings settings{.cache = folder.path(), .offline = true};
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { fetch_model({"a/../../b", ""}, settings, {}); }),
              HasSubstr("not a hub name"));
}

TEST(ContainedPath, StaysBelowItsFolder) {
  for (const char* path : {"a", "a/b.gguf", ".a/b..c", "模型 1/a#b.gguf"})
    EXPECT_TRUE(is_contained_path(path));
  for (const char* path :
       {"", "/a", "a/", "a//b", "..", "../a", "a/../b", "./a", ".. /a", "a\\b", "C:a", "a\nb"}) {
    EXPECT_FALSE(is_contained_path(path)) << path;
  }
  EXPECT_FALSE(is_contained_path(std::string_view("a\0b", 3)));
}

TEST(Choice, NoQuantTakesAnother) {
  const std::vector<std::string> quants = {"Q4_K",   "Q4_K_M", "Q4_K_S",  "Q4_0",     "Q4_0_4_4",
                                           "IQ4_NL", "IQ2_XS", "IQ2_XXS", "Q2_K",     "Q2_K_L",
                                           "TQ1_0",  "F16",    "BF16",    "MXFP4_MOE"};
  for (const char* form : {"M-{}.gguf", "m.{}.gguf", "m_{}.gguf", "{}.GGUF", "{}/m.gguf",
                           "Qwen3-{}-imat.gguf", "m_{}_imat.gguf", "M-F32-{}.gguf"}) {
    const auto file = [&](const std::string& quant) { return fmt::format(fmt::runtime(form), quant); };
    FileNames all;
    for (const std::string& quant : quants) all.insert(file(quant));
    for (const std::string& quant : quants) {
      EXPECT_EQ(pick(all, quant), file(quant));
      FileNames others = all;
      others.erase(file(quant));
      EXPECT_THAT(refusal(others, quant), HasSubstr("a/b has no " + quant + " file"));
    }
  }
}

TEST(Choice, IgnoresCase) {
  EXPECT_EQ(pick({"m-Q8_0.gguf", "m-q4_0.gguf"}, "q8_0"), "m-Q8_0.gguf");
  EXPECT_EQ(pick({"m-Q8_0.gguf", "m-q4_0.gguf"}, "Q4_0"), "m-q4_0.gguf");
}

TEST(Choice, ListsTheQuantsThereAre) {
  EXPECT_EQ(
      refusal({"m-Q8_0.gguf", "m-f16.gguf", "mmproj-F32.gguf", "odd.gguf", "model.safetensors"}, "Q2_K"),
      "a/b has no Q2_K file: choose one of F16, Q8_0, odd");
}

TEST(Choice, MoreOfTheNameSettlesATie) {
  const FileNames files = {"m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "odd.gguf"};
  EXPECT_EQ(pick(files, "Q4_K_M"), "m-Q4_K_M.gguf");
  EXPECT_THAT(choose(files, "Q4_K_M").remark, AllOf(HasSubstr("several"), HasSubstr("m-UD-Q4_K_M.gguf")));
  EXPECT_EQ(pick(files, "ud-Q4_K_M"), "m-UD-Q4_K_M.gguf");
  EXPECT_EQ(choose(files, "ud-Q4_K_M").remark, "");
  EXPECT_EQ(pick(files, "odd.gguf"), "odd.gguf");
  for (const char* part : {"UD-Q4_K", "K_M", "od"}) EXPECT_THAT(refusal(files, part), HasSubstr("has no"));
}

TEST(Choice, SkipsProjectorsAndImportanceMatrices) {
  const FileNames accessories = {"mmproj-F16.gguf",    "m.mmproj-Q8_0.gguf", "mmproj/F16.gguf",
                                 "imatrix.gguf",       "m-F16-imatrix.gguf", "imatrix-Q8_0.gguf",
                                 "m-Q8_0.imatrix.gguf"};
  for (const char* quant : {"", "F16", "Q8_0"})
    EXPECT_THAT(refusal(accessories, quant), HasSubstr("no GGUF model"));
  EXPECT_EQ(pick({"m-Q4_0-imatrix.gguf"}, "Q4_0"), "m-Q4_0-imatrix.gguf");
}

TEST(Choice, NamesEveryShardEvenIfOneIsMissing) {
  const FileChoice choice = choose({"Q8_0/m-00002-of-00003.gguf", "Q8_0/m-00003-of-00003.gguf"}, "Q8_0");
  EXPECT_THAT(choice.files, ElementsAre("Q8_0/m-00001-of-00003.gguf", "Q8_0/m-00002-of-00003.gguf",
                                        "Q8_0/m-00003-of-00003.gguf"));
  EXPECT_EQ(choice.remark, "");
}

TEST(Choice, HasAnOrderOfPreference) {
  FileNames files = {"config.json", "model.safetensors", "m-Q4_K_M.gguf", "m-Q4_0.gguf",
                     "m-Q8_0.gguf", "m-F16.gguf",        "m-IQ1_S.gguf"};
  EXPECT_TRUE(choose(files, "").is_folder);
  EXPECT_FALSE(choose(files, "Q8_0").is_folder);
  files.erase("model.safetensors");
  for (const char* best : {"m-Q4_K_M.gguf", "m-Q4_0.gguf", "m-Q8_0.gguf", "m-F16.gguf", "m-IQ1_S.gguf"}) {
    EXPECT_EQ(pick(files, ""), best);
    EXPECT_THAT(choose(files, "").remark, HasSubstr(std::string("using ") + best));
    files.erase(best);
  }
}

TEST(Choice, SaysWhatToDoWithAnAdapter) {
  const FileNames files = {"adapter_config.json", "adapter_model.bin"};
  EXPECT_THAT(refusal(files, ""), HasSubstr("with --lora"));
  EXPECT_THAT(failure_of(Code::not_found, [&] { choose_files(files, "", "a/b", {.adapter = true}); }),
              HasSubstr("with PEFT and save it again"));
}

TEST(Choice, TakesOnlyWhatAFolderNeeds) {
  FileNames files = {
      "README.md",        "config.json",       "tokenizer.json",    "consolidated.safetensors",
      "onnx/config.json", "pytorch_model.bin", "model.safetensors", "model.safetensors.index.json"};
  EXPECT_THAT(choose(files, "Q4_0").files, ElementsAre("config.json", "tokenizer.json", "model.safetensors"));
  files.erase("model.safetensors");
  EXPECT_THAT(choose(files, "").files, ElementsAre("config.json", "tokenizer.json", safetensors_index_name));
  files.erase("model.safetensors.index.json");
  EXPECT_THAT(refusal(files, ""), HasSubstr("quern reads GGUF and safetensors"));
}

TEST(Choice, TakesAnOlderVocabularyOnlyInPlaceOfTokenizerJson) {
  for (const char* older : {"tokenizer.model", "vocab.txt", "vocab.json"}) {
    FileNames files = {"config.json", older, "model.safetensors"};
    EXPECT_THAT(choose(files, "").files, ElementsAre("config.json", older, "model.safetensors"));
    files.insert("tokenizer.json");
    EXPECT_THAT(choose(files, "").files, ElementsAre("config.json", "tokenizer.json", "model.safetensors"));
  }
}

}  // namespace
}  // namespace quern
