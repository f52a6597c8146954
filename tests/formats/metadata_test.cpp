#include "formats/metadata.h"

#include "formats/samples.h"

namespace quern {
namespace {

TEST(Metadata, KeepsTheOrderOfFirstSetting) {
  Metadata metadata;
  for (const char* key : {"c", "a", "d", "b"}) metadata.set(key, int32_t{key[0]});
  metadata.set("c", 7);
  metadata.erase("a");
  metadata.erase("absent");
  const Metadata copy = metadata;
  metadata = {};
  EXPECT_THAT(copy.entries(), ElementsAre(testing::Key("c"), testing::Key("d"), testing::Key("b")));
  EXPECT_EQ(copy.integer("c"), 7);
  EXPECT_EQ(copy.integer("b"), 'b');
  EXPECT_EQ(copy.integer("a"), std::nullopt);
  EXPECT_EQ(copy.strings("a"), nullptr);
}

TEST(Metadata, ReadsAnyTypeThatHoldsTheValue) {
  Metadata metadata;
  metadata.set("small", int8_t{-3});
  metadata.set("real", 0.25);
  metadata.set("flag", true);
  metadata.set("list", std::vector<uint16_t>{1, 65535});
  EXPECT_EQ(metadata.integer("small"), -3);
  EXPECT_EQ(metadata.real("small"), -3.0);
  EXPECT_EQ(metadata.real("real"), 0.25);
  EXPECT_EQ(metadata.boolean("flag"), true);
  EXPECT_THAT(metadata.integers("list"), testing::Optional(ElementsAre(1, 65535)));
  EXPECT_THAT(metadata.reals("list"), testing::Optional(ElementsAre(1.0F, 65535.0F)));
}

TEST(Metadata, NamesAKeyOfAnotherKind) {
  Metadata metadata;
  metadata.set("real", 0.25F);
  metadata.set("huge", UINT64_MAX);
  metadata.set("list", std::vector<int32_t>{1});
  EXPECT_THAT(failure_of(Code::bad_file, [&] { metadata.integer("real"); }),
              HasSubstr("real has the type float"));
  EXPECT_THAT(failure_of(Code::bad_file, [&] { metadata.integer("huge"); }), HasSubstr("too large"));
  EXPECT_THAT(failure_of(Code::bad_file, [&] { metadata.integer("list"); }), HasSubstr("integer array"));
  EXPECT_THAT(failure_of(Code::bad_file, [&] { metadata.strings("list"); }), HasSubstr("array of strings"));
  EXPECT_THAT(failure_of(Code::bad_file, [&] { metadata.reals("real"); }), HasSubstr("array of numbers"));
}

}  // namespace
}  // namespace quern
