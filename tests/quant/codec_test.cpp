// Edge cases. test_codec.py holds the comparisons with outside references.
#include "quant/codec.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/helpers.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

constexpr size_t count = 512;

std::vector<uint8_t> encoded(const Format& format, std::span<const float> values) {
  std::vector<uint8_t> bytes(format.bytes_for(std::ssize(values)));
  encode(format, values, bytes);
  return bytes;
}

std::vector<float> round_trip(const Format& format, const std::vector<float>& values) {
  std::vector<float> result(values.size());
  decode(format, encoded(format, values), result);
  return result;
}

std::vector<float> uniform(float low, float high) {
  std::mt19937 random(1);
  std::vector<float> values(count);
  for (float& value : values) value = low + (high - low) * static_cast<float>(random() % 10000) / 9999;
  return values;
}

class EveryFormat : public testing::TestWithParam<const Format*> {
 protected:
  const Format& format = *GetParam();

  // No value moves by more than one and a half steps of an even grid over -peak..peak, or by `floor`.
  void expect_close(const std::vector<float>& values, float floor = 0) const {
    const float peak = std::max(std::ranges::max(values), -std::ranges::min(values));
    const int levels = format.quantised() ? 1 << format.code_bits() : 256;
    const float limit = std::max(3 * peak / levels, floor);
    EXPECT_THAT(round_trip(format, values), testing::Pointwise(testing::FloatNear(limit), values));
  }
};

TEST_P(EveryFormat, KeepsZeros) { EXPECT_THAT(round_trip(format, std::vector<float>(count)), Each(0.0F)); }

TEST_P(EveryFormat, AcceptsNoValues) { EXPECT_TRUE(round_trip(format, {}).empty()); }

TEST_P(EveryFormat, FollowsValuesOfAnySizeAndSign) {
  for (const float size : {0.02F, 1.0F, 60000.0F}) {
    SCOPED_TRACE(size);
    expect_close(uniform(-size, size));
    expect_close(uniform(size / 2, size));
    expect_close(uniform(-size, -size / 2));
    expect_close(std::vector<float>(count, size));
    expect_close(std::vector<float>(count, -size));
  }
}

TEST_P(EveryFormat, FollowsALoneValueAmongZeros) {
  for (const float value : {3.0F, -3.0F}) {
    std::vector<float> values(count);
    values[77] = value;
    expect_close(values);
  }
}

TEST_P(EveryFormat, TinyValuesStayTiny) {
  const float coarsest_subnormal_scale = 128 * 0x1p-24F;
  for (const float size : {1e-3F, 1e-4F, 1e-6F, 1e-10F, 1e-20F, 1e-30F, 1e-38F, 1e-44F}) {
    SCOPED_TRACE(size);
    expect_close(uniform(-size, size), coarsest_subnormal_scale);
  }
}

TEST_P(EveryFormat, WorksAtAnOddAddress) {
  const auto values = uniform(-1, 1);
  std::vector<uint8_t> storage(format.bytes_for(count) + 1, 0xFF);
  const auto bytes = std::span(storage).subspan(1);
  std::vector<float> result(count);
  encode(format, values, bytes);
  decode(format, bytes, result);
  EXPECT_EQ(result, round_trip(format, values));
}

TEST_P(EveryFormat, ABlockDoesNotDependOnItsNeighbours) {
  const auto values = uniform(-1, 1);
  const auto whole = encoded(format, values);
  EXPECT_EQ(encoded(format, std::span(values).subspan(format.block_values)),
            std::vector(whole.begin() + format.block_bytes, whole.end()));
}

TEST_P(EveryFormat, RefusesSpansThatDisagree) {
  std::vector<float> values(count);
  std::vector<uint8_t> bytes(format.bytes_for(count) - 1);
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { encode(format, values, bytes); }), HasSubstr("512"));
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { decode(format, bytes, values); }), HasSubstr("512"));
}

TEST_P(EveryFormat, HugeValuesAreKeptOrRefused) {
  const bool wide_range = &format == &format::f32 || &format == &format::bf16;
  for (const float huge : {9e8F, -9e8F, 1e20F, -1e38F}) {
    auto values = uniform(-1, 1);
    values[300] = huge;
    if (wide_range) {
      expect_close(values);
    } else {
      EXPECT_THAT(
          failure_of(Code::unsupported, [&] { encoded(format, values); }),
          AllOf(HasSubstr(fmt::format("{:g} is too large for {}", huge, format.name)), HasSubstr("F32")));
    }
  }
}

TEST_P(EveryFormat, NanAndInfinityAreKeptOrRefused) {
  using Limits = std::numeric_limits<float>;
  for (const float odd : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
    auto values = uniform(-1, 1);
    values.back() = odd;
    if (format.quantised()) {
      EXPECT_THAT(failure_of(Code::bad_file, [&] { encoded(format, values); }),
                  HasSubstr(fmt::format("{} cannot hold the value {}", format.name, odd)));
    } else {
      EXPECT_THAT(round_trip(format, values).back(), testing::NanSensitiveFloatEq(odd));
    }
  }
}

TEST(Codec, AFormatWithoutAnEncoderIsNamed) {
  EXPECT_THAT(failure_of(Code::unsupported, [] { encoded(format::iq3_s, uniform(-1, 1)); }),
              HasSubstr("IQ3_S"));
}

INSTANTIATE_TEST_SUITE_P(Codec, EveryFormat,
                         testing::ValuesIn(format::all.begin(),
                                           std::ranges::partition_point(format::all, &Format::is_plain)),
                         [](const auto& test) { return std::string(test.param->name); });

}  // namespace
}  // namespace quern
