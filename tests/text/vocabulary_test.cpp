#include <limits>

#include "support/helpers.h"
#include "text/tokenizer.h"

namespace quern {
namespace {

using Strings = std::vector<std::string>;
using testing::ElementsAre;
using testing::HasSubstr;

Metadata tiny_metadata() {
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.pre", std::string("llama-bpe"));
  metadata.set("tokenizer.ggml.tokens", Strings{"a", "b", "ab", "<s>", "<|eot_id|>", "abb", "<tool>"});
  metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>{1, 1, 1, 3, 4, 1, 4});
  metadata.set("tokenizer.ggml.merges", Strings{"a b"});
  metadata.set("tokenizer.ggml.bos_token_id", uint32_t{3});
  return metadata;
}

std::string failure_with(Code code, const std::string& key, const MetadataValue& value) {
  Metadata metadata = tiny_metadata();
  metadata.set("tokenizer.ggml." + key, value);
  return failure_of(code, [&] { vocabulary_from_gguf(metadata, {}); });
}

TEST(GgufVocabulary, ANameImpliesWholeWordsAndBos) {
  const Tokenizer tokenizer(vocabulary_from_gguf(tiny_metadata(), {}));
  EXPECT_THAT(tokenizer.encode({"abb<tool>abba"}, true), ElementsAre(3, 5, 6, 2, 1, 0));
}

TEST(GgufVocabulary, AMislabelledTurnMarkerIsAControlToken) {
  const Tokenizer tokenizer(vocabulary_from_gguf(tiny_metadata(), {}));
  EXPECT_TRUE(tokenizer.is_control(4) && tokenizer.ends_generation(4));
  EXPECT_FALSE(tokenizer.is_control(6) || tokenizer.ends_generation(6));
  EXPECT_FALSE(tokenizer.is_control(7) || tokenizer.ends_generation(7));
}

TEST(GgufVocabulary, PaddingIsNeitherFoundNorShown) {
  for (const int32_t type : {2, 4, 5}) {
    Metadata metadata = tiny_metadata();
    metadata.set("tokenizer.ggml.tokens", Strings{"a", "b", "ab", "<s>", "[PAD4]", "[PAD9]"});
    metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>{1, 1, 1, 3, type, 4});
    const Tokenizer tokenizer(vocabulary_from_gguf(metadata, {}));
    EXPECT_THAT(tokenizer.encode({"[PAD4][PAD9]"}, false), ElementsAre(5));
    EXPECT_EQ(tokenizer.piece(4), "");
  }
}

TEST(GgufVocabulary, WarnsOfAMissingNameAndOfAnIdOutOfRange) {
  Metadata metadata = tiny_metadata();
  metadata.erase("tokenizer.ggml.pre");
  metadata.set("tokenizer.ggml.eos_token_id", uint32_t{99});
  metadata.set("tokenizer.ggml.padding_token_id", std::numeric_limits<uint32_t>::max());
  Strings warnings;
  const Tokenizer tokenizer(
      vocabulary_from_gguf(metadata, {[&](std::string_view message) { warnings.emplace_back(message); }}));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("tokenizer.ggml.pre"), HasSubstr("no token 99")));
  EXPECT_THAT(tokenizer.encode({"abb"}, true), ElementsAre(2, 1));
}

TEST(GgufVocabulary, NamesWhatIsUnsupportedOrDamaged) {
  EXPECT_THAT(failure_with(Code::unsupported, "pre", std::string("novel")), HasSubstr("'novel'"));
  EXPECT_THAT(failure_with(Code::unsupported, "model", std::string("t5")), HasSubstr("'t5'"));
  EXPECT_THAT(failure_with(Code::not_found, "model", std::string("none")), HasSubstr("no tokenizer"));
  EXPECT_THAT(failure_with(Code::bad_file, "merges", Strings{"ab"}), HasSubstr("not two tokens"));
  EXPECT_THAT(failure_with(Code::bad_file, "merges", Strings{"b a"}), HasSubstr("'ba'"));
  EXPECT_THAT(failure_with(Code::bad_file, "token_type", std::vector<int32_t>(2, 1)), HasSubstr("2 entries"));
  EXPECT_THAT(failure_with(Code::bad_file, "token_type", std::vector<int32_t>(7, 9)), HasSubstr("type 9"));
  EXPECT_THAT(failure_with(Code::bad_file, "add_eos_token", true), HasSubstr("without saying which"));
}

TEST(GgufVocabulary, WritingReplacesOldKeysOrChangesNothing) {
  Vocabulary vocabulary = vocabulary_from_gguf(tiny_metadata(), {});
  Metadata metadata = tiny_metadata();
  metadata.set("tokenizer.ggml.scores", std::vector<float>(7));
  metadata.set("tokenizer.ggml.token_type_count", uint32_t{2});
  write_vocabulary(vocabulary, 8, metadata);
  EXPECT_EQ(metadata.integer("tokenizer.ggml.token_type_count"), 2);
  EXPECT_EQ(metadata.find("tokenizer.ggml.scores"), nullptr);

  const auto before = metadata.entries();
  vocabulary.pipeline.normalizer.push_back({NormalizerStep::Kind::nfc});
  failure_of(Code::unsupported, [&] { write_vocabulary(vocabulary, 9, metadata); });
  EXPECT_TRUE(metadata.entries() == before);
}

TEST(Tokenizer, RefusesBadIdsAndRanges) {
  Vocabulary vocabulary = vocabulary_from_gguf(tiny_metadata(), {});
  const Tokenizer tokenizer(vocabulary);
  failure_of(Code::invalid_argument, [&] { tokenizer.encode({"ab", {{1, 3}}}, false); });
  failure_of(Code::invalid_argument, [&] { tokenizer.encode({"ab", {{1, 2}, {0, 1}}}, false); });
  vocabulary.merges.push_back({0, -1, 2});
  failure_of(Code::bad_file, [&] { const Tokenizer refused(vocabulary); });
}

TEST(GgufVocabulary, AFilesBytesAreEscapedInMessages) {
  for (const char* key : {"pre", "model"}) {
    EXPECT_THAT(failure_with(Code::unsupported, key, std::string("\x1B[2J")), HasSubstr(R"('\x1B[2J')"));
  }
  for (const char* merge : {"\x1B", "\x1B a", "a \x1B"}) {
    EXPECT_THAT(failure_with(Code::bad_file, "merges", Strings{merge}), testing::Not(HasSubstr("\x1B")));
  }
}

}  // namespace
}  // namespace quern
