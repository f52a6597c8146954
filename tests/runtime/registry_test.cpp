#include <fstream>
#include <sstream>

#include "base/processor.h"
#include "support/graph_runner.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string best_variant() {
  const std::vector<CpuVariant> variants = cpu_variants();
  return std::string(std::ranges::find(variants, "", &CpuVariant::obstacle)->name);
}

std::string reason_for(const Registry& registry, std::string_view file) {
  for (const PluginReport& plugin : registry.plugins()) {
    if (plugin.path.filename() == file) return (plugin.loaded ? "loaded: " : "") + plugin.reason;
  }
  return "not listed";
}

class PluginFolder : public testing::Test {
 protected:
  void copy(const Path& from) const { copy_file(from, folder.path() / from.filename()); }
  Registry registry(std::string variant = "") {
    return {{{folder.path()}, std::move(variant)}, {[&](std::string_view text) { warnings += text; }}};
  }

  TemporaryFolder folder;
  std::string warnings;
};

TEST(Registry, LoadsTheBestVariantAndTouchesNoOther) {
  const Registry registry({{plugins()}}, {});
  EXPECT_EQ(registry.open("").info().variant, best_variant());
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  for (const CpuVariant& variant : cpu_variants()) {
    const std::string file = fmt::format("quern-cpu-{}.so", variant.name);
    EXPECT_EQ(maps.str().find(file) != std::string::npos, variant.name == best_variant()) << file;
  }
}

TEST_F(PluginFolder, BrokenPluginsAreExplainedAndTheRestWork) {
  copy(plugins() / "quern-cpu-baseline.so");
  copy(test_plugins() / "quern-other-abi.so");
  copy(test_plugins() / "quern-needy.so");
  folder.write("quern-text.so", std::string(200, 'x'));
  folder.write("quern-cpu-quantum.so", "");
  const Registry found = registry();
  EXPECT_THAT(reason_for(found, "quern-other-abi.so"), HasSubstr("ABI version 43 and this quern needs 2"));
  EXPECT_THAT(reason_for(found, "quern-needy.so"), HasSubstr("libquern-absent.so"));
  EXPECT_THAT(reason_for(found, "quern-text.so"), HasSubstr("invalid ELF header"));
  EXPECT_THAT(reason_for(found, "quern-cpu-quantum.so"), HasSubstr("does not know"));
  EXPECT_THAT(warnings, AllOf(HasSubstr("quern-needy.so"), HasSubstr("quern-other-abi.so")));
  EXPECT_EQ(found.open("").info().variant, "baseline");
}

TEST_F(PluginFolder, ABrokenVariantGivesWayWithAWarning) {
  if (best_variant() == "baseline") GTEST_SKIP() << "this processor runs only one variant";
  copy(plugins() / "quern-cpu-baseline.so");
  folder.write("quern-cpu-" + best_variant() + ".so", "");
  EXPECT_EQ(registry().open("cpu").info().variant, "baseline");
  EXPECT_THAT(warnings, HasSubstr(best_variant()));
}

TEST_F(PluginFolder, AForcedVariantIsNeverReplaced) {
  copy(plugins() / "quern-cpu-baseline.so");
  copy(plugins() / "quern-reference.so");
  const Registry found = registry("avx3");
  EXPECT_THAT(failure_of(Code::device, [&] { found.open(""); }), HasSubstr("the variant avx3 was asked for"));
  EXPECT_THAT(failure_of(Code::device, [&] { found.open("cuda"); }),
              AllOf(HasSubstr("cuda"), HasSubstr("reference")));
  EXPECT_EQ(found.open("reference").info().name, "reference");
}

TEST(Registry, ASearchPathMayRepeatAFolder) {
  const Registry registry({split_search_path(fmt::format(":{0}::{0}", to_utf8(plugins())))}, {});
  EXPECT_EQ(registry.devices().size(), 2);
}

}  // namespace
}  // namespace quern
