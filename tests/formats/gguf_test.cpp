#include "formats/gguf.h"

#include "formats/mapped_tensors.h"
#include "formats/samples.h"

namespace quern {
namespace {

class Gguf : public testing::Test {
 protected:
  std::shared_ptr<const TensorSource> open(const std::string& bytes) {
    return open_gguf(scribble(folder, bytes));
  }

  // Each shard holds one tensor of `sample`.
  std::vector<Path> write_shards(uint32_t promised_tensors = 3) {
    std::vector<Path> paths;
    for (uint16_t index = 0; index < 3; ++index) {
      GgufSample shard = index == 0 ? sample : GgufSample{};
      shard.tensors = {sample.tensors[index]};
      shard.add("split.no", 2, raw(index));
      shard.add("split.count", 2, raw<uint16_t>(3));
      shard.add("split.tensors.count", 5, u32(promised_tensors));
      paths.push_back(folder.write(fmt::format("м-0000{}-of-00003.gguf", index + 1), shard.bytes()));
    }
    return paths;
  }

  void expect_sample(const TensorSource& source) {
    EXPECT_EQ(source.metadata().string("general.name"), "small");
    EXPECT_THAT(source.metadata().strings("tokens"), testing::Pointee(ElementsAre("a", "bc")));
    ASSERT_EQ(source.tensors().size(), sample.tensors.size());
    for (size_t index = 0; index < sample.tensors.size(); ++index) {
      const GgufSample::Tensor& expected = sample.tensors[index];
      EXPECT_EQ(source.tensors()[index].name, expected.name);
      EXPECT_EQ(source.tensors()[index].shape,
                std::vector<int64_t>(expected.sizes.rbegin(), expected.sizes.rend()));
      EXPECT_EQ(read_whole(source, index), expected.data);
    }
  }

  TemporaryFolder folder;
  GgufSample sample = small_gguf();
};

TEST_F(Gguf, ReadsEveryVersionAlignmentAndEnding) {
  for (const uint32_t version : {2, 3}) {
    for (const uint32_t alignment : {16, 32, 64, 4096}) {
      sample = small_gguf();
      sample.version = version;
      sample.alignment = alignment;
      if (alignment != 32) sample.add("general.alignment", 4, u32(alignment));
      sample.tensors.push_back({"empty", {32, 0}, 2, ""});
      std::string bytes = sample.bytes();
      expect_sample(*open(bytes));
      sample.pad(bytes);
      expect_sample(*open(bytes));
    }
  }
}

TEST_F(Gguf, ReadsAVocabularyAlone) {
  sample.tensors.clear();
  expect_sample(*open(sample.bytes()));
}

TEST_F(Gguf, ReadsManyKeys) {
  for (uint32_t i = 0; i < 100'000; ++i) sample.add(fmt::format("key.{}", i), 4, u32(i));
  EXPECT_EQ(open(sample.bytes())->metadata().integer("key.99999"), 99999);
}

TEST_F(Gguf, RowsOutliveTheSourceAndStayInTheirTensor) {
  auto source = open(sample.bytes());
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { source->read(1, 3, 2); }), HasSubstr("half"));
  failure_of(Code::invalid_argument, [&] { source->read(1, -1, 1); });
  const Bytes rows = source->read(2, 1, 2);
  source.reset();
  EXPECT_EQ(text_of(rows), sample.tensors[2].data.substr(34));
}

TEST_F(Gguf, ListsTensorsOfTypesItLacks) {
  sample.tensors[0].type = 137;
  sample.tensors[1].type = 15;
  const auto source = open(sample.bytes());
  EXPECT_EQ(source->tensors()[0].type_name, "unknown type 137");
  EXPECT_EQ(source->tensors()[0].format, nullptr);
  EXPECT_THAT(failure_of(Code::unsupported, [&] { source->read(1, 0, 1); }),
              HasSubstr("half is stored as Q8_K"));
  EXPECT_EQ(read_whole(*source, 2), sample.tensors[2].data);
}

TEST_F(Gguf, OpensASplitFileByAnyShard) {
  for (const Path& path : write_shards()) expect_sample(*open_gguf(path));
}

TEST_F(Gguf, OpensAMergedFile) {
  sample.add("split.count", 2, raw<uint16_t>(0));
  expect_sample(*open(sample.bytes()));
}

TEST_F(Gguf, NamesMissingRenamedAndMixedShards) {
  const std::vector<Path> paths = write_shards(4);
  const auto message = [](Code code, const Path& path) { return failure_of(code, [&] { open_gguf(path); }); };
  EXPECT_THAT(message(Code::bad_file, paths[1]), HasSubstr("promises 4 tensors but its parts hold 3"));
  copy_file(paths[1], folder.path() / "renamed.gguf");
  EXPECT_THAT(message(Code::bad_file, folder.path() / "renamed.gguf"),
              HasSubstr("end in -00002-of-00003.gguf"));
  copy_file(paths[1], paths[2], std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(message(Code::bad_file, paths[0]), HasSubstr("00003-of-00003.gguf holds part 2 of 3"));
  remove(paths[0]);
  remove(paths[2]);
  EXPECT_THAT(message(Code::not_found, paths[1]),
              AllOf(HasSubstr(to_utf8(paths[0])), HasSubstr(to_utf8(paths[2]))));
}

TEST_F(Gguf, SaysWhatAnotherFileIs) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"", "is empty"},
      {std::string(4096, '\0'), "zeros"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "Git LFS pointer"},
      {"\n<!doctype html>\n<html>", "HTML"},
      {R"({"error":"Invalid credentials"})", "JSON text"},
      {"Entry not found", "starts with \"Entry not found\""},
      {u32(0x67676A74) + u32(3), "GGML format"},
      {safetensors_file("{}", ""), "a safetensors file"},
      {safetensors_file("{}" + std::string(0x280 - 2, ' '), ""),
       "a safetensors file"},  // starts like a pickle
      {"PK\3\4 archive/data.pkl", "zip archive"},
      {"\x80\2\x8A\x0A", "pickle"}};
  for (const auto& [content, cause] : files) EXPECT_THAT(refusal(open_gguf, content), HasSubstr(cause));
}

TEST_F(Gguf, SaysWhichVariantItCannotRead) {
  EXPECT_THAT(refusal(open_gguf, "GGUF" + u32(1), Code::unsupported), HasSubstr("version 1"));
  EXPECT_THAT(refusal(open_gguf, "GGUF" + u32(4), Code::unsupported), HasSubstr("version 4"));
  EXPECT_THAT(refusal(open_gguf, "GGUF" + u32(3 << 24), Code::unsupported), HasSubstr("big-endian"));
  sample.add("nested", 9, u32(9) + u64(0));
  EXPECT_THAT(refusal(open_gguf, sample.bytes(), Code::unsupported),
              HasSubstr("nested is an array of arrays"));
}

TEST_F(Gguf, RefusesHugeCounts) {
  const std::string start = "GGUF" + u32(3);
  const std::string one_key = start + u64(0) + u64(1);
  for (const uint64_t huge : {uint64_t{1} << 31, uint64_t{1} << 61, UINT64_MAX}) {
    for (const std::string& file :
         {start + u64(huge) + u64(0), start + u64(0) + u64(huge), one_key + u64(huge),
          one_key + counted("k") + u32(8) + u64(huge), one_key + counted("k") + u32(9) + u32(8) + u64(huge),
          one_key + counted("k") + u32(9) + u32(10) + u64(huge)}) {
      EXPECT_THAT(refusal(open_gguf, file), HasSubstr("past the limit"));
    }
  }
}

TEST_F(Gguf, RefusesAHugeHeader) {
  const Path path = scribble(folder, "GGUF" + u32(3) + u64(0) + u64(8));
  // Strings of 64 MiB, as holes in the file.
  for (const char* key : {"a", "b", "c", "d"}) {
    std::ofstream(path, std::ios::binary | std::ios::app) << counted(key) + u32(8) + u64(64 << 20);
    resize_file(path, file_size(path) + (64 << 20));
  }
  EXPECT_THAT(failure_of(Code::bad_file, [&] { open_gguf(path); }), HasSubstr("limit of 268,435,456 bytes"));
}

TEST_F(Gguf, CountsTensorsOverAllShards) {
  const auto file = MappedFile::open(scribble(folder, sample.bytes()));
  MappedTensors model;
  model.add(file, "first", 0, {{}});
  EXPECT_THAT(failure_of(Code::bad_file,
                         [&] { model.add(file, "second", 0, std::vector<StoredTensor>(max_tensors)); }),
              HasSubstr("second takes the model past the limit of 1,048,576 tensors"));
}

TEST_F(Gguf, RefusesTooManyShards) {
  sample.add("split.no", 4, u32(0));
  sample.add("split.count", 4, u32(65536));
  EXPECT_THAT(refusal(open_gguf, sample.bytes()), HasSubstr("65,536 parts, past the limit of 65,535"));
}

TEST_F(Gguf, RefusesImpossibleTensors) {
  const auto with = [&](const GgufSample::Tensor& tensor) {
    GgufSample changed = sample;
    changed.tensors[0] = tensor;
    return refusal(open_gguf, changed.bytes());
  };
  const uint64_t big = uint64_t{1} << 32;
  EXPECT_THAT(with({"t", {big, big}, 0, ""}), HasSubstr("t claims more than"));
  EXPECT_THAT(with({"t", {0, big, big}, 0, ""}), HasSubstr("t claims more than"));
  EXPECT_THAT(with({"t", {UINT64_MAX}, 0, ""}), HasSubstr("t claims more than"));
  EXPECT_THAT(with({"t", std::vector<uint64_t>(9, 1), 0, "1234"}), HasSubstr("9 axes"));
  EXPECT_THAT(with({"t", {16, 2}, 2, "x"}), HasSubstr("Q4_0 needs a multiple of 32"));
  EXPECT_THAT(with({"t", {9}, 0, "x"}), HasSubstr("t and half overlap"));
  EXPECT_THAT(with({"half", {1}, 0, "1234"}), HasSubstr("second tensor named half"));

  const std::string up_to_offset =
      "GGUF" + u32(3) + u64(1) + u64(0) + counted("t") + u32(1) + u64(8) + u32(0);
  const std::string rest(100, '\0');
  EXPECT_THAT(refusal(open_gguf, up_to_offset + u64(UINT64_MAX - 31) + rest), HasSubstr("claims to start"));
  EXPECT_THAT(refusal(open_gguf, up_to_offset + u64(4) + rest), HasSubstr("no multiple of 32"));
}

TEST_F(Gguf, RefusesImpossibleKeys) {
  const auto with = [&](const std::string& key, uint32_t type) {
    GgufSample changed = sample;
    changed.add(key, type, u32(0));
    return refusal(open_gguf, changed.bytes());
  };
  EXPECT_THAT(with("general.alignment", 4), HasSubstr("alignment of 0"));
  EXPECT_THAT(with("tokens", 4), HasSubstr("tokens appears twice"));
  EXPECT_THAT(with("odd\n", 13), HasSubstr("odd\\x0A has the unknown value type 13"));
}

TEST_F(Gguf, EveryPrefixIsCutShort) { expect_every_prefix_is_cut_short(open_gguf, sample.bytes()); }

TEST_F(Gguf, MutantsAreRefusedOrReadable) {
  expect_mutants_are_refused_or_readable(open_gguf, sample.bytes(), {"\0\1\2\x08\x09\x20\x7F\x80\xFF", 9});
}

}  // namespace
}  // namespace quern
