#include "formats/gguf_writer.h"

#include <atomic>

#include "formats/gguf.h"
#include "formats/samples.h"

namespace quern {
namespace {

// Counts the bytes that its reader holds at once, and can fail part of the way through.
class WatchedSource : public TensorSource {
 public:
  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return {&tensor_, 1}; }
  Bytes read(size_t, int64_t first_row, int64_t row_count) const override {
    if (first_row >= failing_row) fail(Code::io, "the disk went away");
    const Bytes bytes = Bytes::owning(std::vector<uint8_t>(row_count * 4096));
    held_ += bytes.data.size();
    if (held_ > (12 << 20)) held_too_much = true;
    return {bytes.data,
            std::shared_ptr<const void>(this, [this, bytes](auto) { held_ -= bytes.data.size(); })};
  }

  int64_t failing_row = INT64_MAX;
  mutable std::atomic<bool> held_too_much = false;

 private:
  Metadata metadata_;
  TensorInfo tensor_{"large", {6144, 1024}, &format::f32, "F32"};
  mutable std::atomic<size_t> held_ = 0;
};

class GgufWriter : public testing::Test {
 protected:
  std::string written() const { return std::string(MappedFile::open(path)->text()); }

  void expect_untouched() const {
    EXPECT_EQ(written(), "earlier");
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }

  TemporaryFolder folder;
  Path path = folder.write("out.gguf", "earlier");
};

TEST_F(GgufWriter, RewritesItsOwnInputWithoutTheKeysOfTheOldLayout) {
  GgufSample sample = small_gguf();
  sample.tensors.insert(sample.tensors.begin() + 1,
                        {{"empty", {0, 7}, 0, ""},
                         {"scalar", {}, 1, "ab"},
                         {"large", {501, 5001}, 1, random_bytes(501 * 5001 * 2, 9)}});
  std::string expected = sample.bytes();
  sample.pad(expected);
  sample.alignment = 64;
  sample.add("general.alignment", 4, u32(64));
  sample.add("split.count", 2, raw<uint16_t>(1));
  for (const int threads : {1, 3}) {
    folder.write("out.gguf", sample.bytes());
    write_gguf(*open_gguf(path), path, threads, {});
    EXPECT_TRUE(written() == expected) << threads;
  }
}

TEST_F(GgufWriter, HoldsLittleAndReportsProgress) {
  const WatchedSource source;
  std::vector<uint64_t> steps;
  const auto record = [&](std::string_view, uint64_t done, uint64_t total) {
    EXPECT_EQ(total, 24U << 20);
    steps.push_back(done);
    return true;
  };
  write_gguf(source, path, 2, {.on_progress = record});
  EXPECT_FALSE(source.held_too_much);
  ASSERT_GT(steps.size(), 2U);
  EXPECT_TRUE(std::ranges::is_sorted(steps));
  EXPECT_EQ(steps.back(), 24U << 20);
}

TEST_F(GgufWriter, LeavesNothingWhenCancelledOrFailing) {
  WatchedSource source;
  const Reporter impatient{
      .on_progress = [](std::string_view, uint64_t done, uint64_t) { return done == 0; }};
  failure_of(Code::cancelled, [&] { write_gguf(source, path, 2, impatient); });
  expect_untouched();
  source.failing_row = 3000;
  failure_of(Code::io, [&] { write_gguf(source, path, 2, {}); });
  expect_untouched();
}

TEST_F(GgufWriter, RefusesATypeItCannotCopy) {
  GgufSample sample = small_gguf();
  sample.tensors[1].type = 15;
  const TemporaryFolder elsewhere;
  const auto source = open_gguf(scribble(elsewhere, sample.bytes()));
  EXPECT_THAT(failure_of(Code::unsupported, [&] { write_gguf(*source, path, 1, {}); }), HasSubstr("Q8_K"));
  expect_untouched();
}

TEST_F(GgufWriter, WarnsOfANameThatOtherProgramsRefuse) {
  GgufSample sample = small_gguf();
  sample.tensors[0].name = std::string(63, 'a');
  sample.tensors[1].name = std::string(64, 'b');
  std::vector<std::string> warnings;
  write_gguf(*open_gguf(scribble(folder, sample.bytes())), path, 1,
             {.on_warning = [&](std::string_view message) { warnings.emplace_back(message); }});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr(sample.tensors[1].name)));
}

}  // namespace
}  // namespace quern
