#include "formats/json_file.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/samples.h"

namespace quern {
namespace {

std::string json_refusal(const std::string& content) {
  return refusal([](const Path& path) { return read_json_file(path), nullptr; }, content);
}

TEST(JsonFile, ReadsWhatEditorsAndPythonWrite) {
  const TemporaryFolder folder;
  const auto json = read_json_file(
      folder.write("config.json",
                   "\xEF\xBB\xBF{\r\n"
                   R"("z": NaN, "a": [Infinity, null, -Infinity], "s": "\\", "t": "\" NaN"})"));
  EXPECT_TRUE(std::isnan(json["z"].get<double>()));
  EXPECT_EQ(json["a"][0].get<double>(), HUGE_VAL);
  EXPECT_TRUE(json["a"][1].is_null());
  EXPECT_EQ(json["a"][2].get<double>(), -HUGE_VAL);
  EXPECT_EQ(json["t"].get<std::string>(), "\" NaN");
}

TEST(JsonFile, LimitsNestingOutsideStrings) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(max_json_depth), "text").is_array());
  EXPECT_TRUE(parse_json('"' + nested(1000) + '"', "text").is_string());
  EXPECT_THAT(json_refusal(nested(max_json_depth + 1)), HasSubstr("more than 128 levels"));
}

TEST(JsonFile, LimitsSize) {
  const TemporaryFolder folder;
  const Path path = folder.write("big.json", "{}");
  resize_file(path, max_json_bytes + 1);
  EXPECT_THAT(failure_of(Code::bad_file, [&] { read_json_file(path); }), HasSubstr("limit of 268,435,456"));
}

TEST(JsonFile, LimitsValues) {
  std::string text = "[";
  while (text.size() < max_json_values / 2 * 3) text += "{},{},{},{},{},{},{},{},";
  EXPECT_THAT(json_refusal(text + "{}]"), HasSubstr("limit of 8,388,608 JSON values"));
  EXPECT_TRUE(parse_json('"' + std::string(max_json_values, ',') + '"', "text").is_string());
}

TEST(JsonFile, SaysWhatIsWrong) {
  EXPECT_THAT(json_refusal("{\n\"a\": 1,\n}"), HasSubstr("line 3"));
  EXPECT_THAT(json_refusal("[\"\xFF\"]"), HasSubstr("\\xFF"));
  EXPECT_THAT(json_refusal("[1e999]"), HasSubstr("overflow"));
  EXPECT_THAT(json_refusal(""), HasSubstr("empty"));
  EXPECT_THAT(json_refusal("\xFF\xFE{"), HasSubstr("UTF-16"));
  EXPECT_THAT(json_refusal("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(json_refusal("<!DOCTYPE html><title>Not Found</title>"), HasSubstr("HTML"));
}

}  // namespace
}  // namespace quern
