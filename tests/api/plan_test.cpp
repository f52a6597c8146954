// Holds a plan to what the process then asks of the operating system.
#include <malloc.h>
#include <quern/diagnose.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "api/scripted_model.h"

namespace {

std::atomic<int64_t> mapped_bytes = 0;

}  // namespace

// The library and its plugins find this before the C library's, whose own heap and stacks do not come here.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) void* mmap(void* address, size_t size, int protection,
                                                             int flags, int file, off_t offset) noexcept {
  constexpr int64_t room_to_align = 2 << 20;  // never touched
  if ((flags & MAP_ANONYMOUS) != 0) mapped_bytes += static_cast<int64_t>(size) - room_to_align;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, file, offset));
}

namespace quern {
namespace {

struct Setting {
  const char* type;
  const char* disable;
  quern_context_options context;
};

int64_t heap_bytes() { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); }

TEST(Plan, PlannedBytesAreTheBytesAllocated) {
  const TemporaryFolder folder;
  const std::string path = to_utf8(folder.path() / "model.gguf");
  write_gguf(ScriptedModel(), path_from_utf8(path), 1, {});
  std::set<int64_t> totals;
  constexpr size_t size = sizeof(quern_context_options);
  for (const Setting& setting :
       {Setting{nullptr, nullptr, {size}},
        {"q8_0", nullptr, {size, nullptr, 4000, 700, 3, 5}},
        {nullptr, "layout", {size}},
        {"q4_0", "layout", {size, nullptr, 10, 1, 1, 1}},  // read in place, from copies
        {nullptr, "rope", {size}}}) {                      // in parts, with staging
    const quern_runtime_options runtime_options = {.size = sizeof runtime_options,
                                                   .disable = setting.disable};
    const quern_source_options source_options = {.size = sizeof source_options, .type = setting.type};
    quern_runtime* runtime = nullptr;
    quern_source* source = nullptr;
    ASSERT_EQ(quern_runtime_create(&runtime_options, &runtime, nullptr), QUERN_OK);
    ASSERT_EQ(quern_source_open(path.c_str(), &source_options, &source, nullptr), QUERN_OK);

    const quern_model_options model_options = {
        .size = sizeof model_options, .device = "cpu", .context = &setting.context};
    mapped_bytes = 0;
    char* json = nullptr;
    ASSERT_EQ(quern_plan(runtime, source, &model_options, &json, nullptr), QUERN_OK);
    EXPECT_EQ(mapped_bytes, 0);
    constexpr std::string_view key = R"("total_bytes":)";
    const int64_t planned = std::stoll(json + std::string_view(json).find(key) + key.size());
    quern_free(json);

    const int64_t heap_before = heap_bytes();
    quern_model* model = nullptr;
    quern_context* context = nullptr;
    ASSERT_EQ(quern_model_load(runtime, source, &model_options, &model, nullptr), QUERN_OK);
    ASSERT_EQ(quern_context_create(model, &setting.context, &context, nullptr), QUERN_OK);
    EXPECT_EQ(mapped_bytes, planned);
    EXPECT_LT(heap_bytes() - heap_before, 300'000) << "the heap is for bookkeeping only";
    totals.insert(planned);
    quern_context_free(context);
    quern_model_free(model);
    quern_source_free(source);
    quern_runtime_free(runtime);
  }
  EXPECT_EQ(totals.size(), 5);
}

}  // namespace
}  // namespace quern
