#include "formats/safetensors.h"

#include "formats/samples.h"

namespace quern {
namespace {

const std::string long_name(80, 'n');
const std::string data = random_bytes(35, 1);
const std::string sample =
    safetensors_file(R"({"__metadata__": {"format":"pt"},)"
                     R"("mask":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]},)"
                     R"("scalar":{"dtype":"BF16","shape":[],"data_offsets":[1,3]},)"
                     R"("empty":{"dtype":"F16","shape":[0,3],"data_offsets":[3,3]},")" +
                         long_name + R"(":{"dtype":"F32","shape":[4,2],"data_offsets":[3,35]}})",
                     data);

std::string one_value(const std::string& name, const std::string& value) {
  return safetensors_file("{\"" + name + R"(":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})", value);
}

class Safetensors : public testing::Test {
 protected:
  void write_index(const std::string& weight_map) {
    folder.write("m/model.safetensors.index.json", R"({"weight_map":)" + weight_map + "}");
  }
  std::string message(Code code) {
    return failure_of(code, [&] { open_safetensors(model); });
  }

  TemporaryFolder folder;
  Path model = folder.path() / "m";
};

TEST_F(Safetensors, ReadsUnpaddedAndMisalignedFiles) {
  ASSERT_NE((sample.size() - 32) % 4, 0U);
  folder.write("m/model.safetensors", sample);
  const auto source = open_safetensors(model);
  const auto tensors = source->tensors();
  ASSERT_EQ(tensors.size(), 4U);
  EXPECT_EQ(source->metadata().string("format"), "pt");
  EXPECT_EQ(tensors[0].format, nullptr);
  EXPECT_EQ(tensors[0].type_name, "BOOL");
  EXPECT_TRUE(tensors[1].shape.empty());
  EXPECT_EQ(read_whole(*source, 1), data.substr(1, 2));
  EXPECT_EQ(read_whole(*source, 2), "");
  EXPECT_EQ(tensors[3].name, long_name);
  EXPECT_THAT(tensors[3].shape, ElementsAre(4, 2));
  EXPECT_EQ(text_of(source->read(3, 1, 2)), data.substr(11, 16));
}

TEST_F(Safetensors, ReadsShardsThroughLinksAndTrustsTheIndex) {
  write_index(R"({"a":"1.safetensors","b":"2.safetensors","c":"3.safetensors"})");
  EXPECT_THAT(message(Code::not_found), AllOf(HasSubstr("1.safetensors"), HasSubstr("3.safetensors")));
  folder.write("m/1.safetensors", one_value("a", "AAAA"));
  create_symlink(folder.write("blobs/2", one_value("b", "BBBB")), model / "2.safetensors");
  folder.write("m/3.safetensors", one_value("a", "old!"));
  const auto source = open_safetensors(model);
  ASSERT_EQ(source->tensors().size(), 2U);
  EXPECT_EQ(read_whole(*source, 0) + read_whole(*source, 1), "AAAABBBB");
}

TEST_F(Safetensors, KeepsShardsInsideTheFolder) {
  const Path outside = folder.write("outside", one_value("a", "AAAA"));
  for (const std::string& name :
       {std::string("../outside"), std::string("x/../../outside"), to_utf8(outside)}) {
    write_index(R"({"a":")" + name + "\"}");
    EXPECT_THAT(message(Code::bad_file), HasSubstr("no file inside its folder"));
  }
  write_index("[]");
  EXPECT_THAT(message(Code::bad_file), HasSubstr("no weight_map"));
}

TEST_F(Safetensors, SaysWhatAFolderHoldsInstead) {
  folder.write("m/config.json", "{}");
  EXPECT_THAT(message(Code::not_found), HasSubstr("download the weights"));
  folder.write("m/pytorch_model.bin", "PK");
  EXPECT_THAT(message(Code::unsupported), HasSubstr("save_pretrained"));
  folder.write("m/model.gguf", "");
  EXPECT_THAT(message(Code::not_found), HasSubstr("name its .gguf file"));
  folder.write("m/model-00001-of-00002.safetensors", "");
  EXPECT_THAT(message(Code::not_found), HasSubstr("has safetensors files, but"));
}

TEST_F(Safetensors, SaysWhatIsWrongWithAFile) {
  const auto with_entry = [](const std::string& shape, const std::string& range) {
    return safetensors_file(R"({"t":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + range + "}}",
                            data);
  };
  const std::vector<std::pair<std::string, std::string>> files = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"<html><body>403", "HTML"},
      {small_gguf().bytes(), "a GGUF file"},
      {u64(UINT64_MAX) + "{}", "at most 100,000,000 bytes"},
      {safetensors_file(" []", ""), "no JSON object"},
      {safetensors_file(R"({"t":5})", ""), "t lacks a valid"},
      {with_entry("[-1]", "[0,4]"), "t lacks a valid"},
      {with_entry("[1]", "[0]"), "t lacks a valid"},
      {with_entry("[1,1,1,1,1,1,1,1,1]", "[0,4]"), "t has 9 axes, past the limit of 8"},
      {with_entry("[2]", "[0,4]"), "has 4 bytes but its shape needs 8"},
      {with_entry("[4294967296,4294967296]", "[0,0]"), "t claims more than"},
      {with_entry("[1]", "[9223372036854775803,9223372036854775807]"), "claims to start"}};
  for (const auto& [content, cause] : files)
    EXPECT_THAT(refusal(open_safetensors, content), HasSubstr(cause));
}

TEST_F(Safetensors, EveryPrefixIsCutShort) { expect_every_prefix_is_cut_short(open_safetensors, sample); }

TEST_F(Safetensors, MutantsAreRefusedOrReadable) {
  expect_mutants_are_refused_or_readable(open_safetensors, sample, "0123456789-.e,[]{}\"");
}

}  // namespace
}  // namespace quern
