#include "harness.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.h"

namespace quern::fuzz {
namespace {

struct Scratch {
  Path path = std::filesystem::temp_directory_path() / fmt::format("quern-fuzz-{}", getpid());
  std::vector<Path> files;

  Scratch() { require(create_directory(path), "the scratch folder is new"); }
  ~Scratch() {
    std::error_code ignored;
    remove_all(path, ignored);
  }
};

Scratch& scratch() {
  static Scratch instance;
  return instance;
}

void run(std::string_view input) {
  try {
    try_input(input);
  } catch (const Error& error) {
    require(error.code() != Code::internal && error.code() != Code::out_of_memory, error.what());
  }
  for (const Path& file : scratch().files) remove(file);
  scratch().files.clear();
}

}  // namespace

void require(bool holds, const char* promise) {
  if (holds) return;
  fmt::print(stderr, "finding: {}\n", promise);
  std::abort();
}

std::vector<std::string_view> split_parts(std::string_view input) {
  constexpr std::string_view separator = "\n====\n";
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = input.find(separator)) != std::string_view::npos;) {
    parts.push_back(input.substr(0, end));
    input.remove_prefix(end + separator.size());
  }
  parts.push_back(input);
  return parts;
}

const Path& folder() { return scratch().path; }

// Not AtomicFile, which waits for the disk.
Path write_file(std::string_view name, std::string_view content) {
  const Path& path = scratch().files.emplace_back(folder() / name);
  std::FILE* file = std::fopen(path.c_str(), "wb");
  require(file != nullptr && std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
              std::fclose(file) == 0,
          "the scratch folder takes a file");
  return path;
}

}  // namespace quern::fuzz

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  quern::fuzz::run({data, size});
  return 0;
}

// AddressSanitizer does not see a read past the end of a mapping, so the linker sends MappedFile to the heap.
void* __wrap_mmap(void* /*address*/, size_t size, int /*protection*/, int /*flags*/, int file, off_t offset) {
  void* copy = std::malloc(size);
  quern::fuzz::require(pread(file, copy, size, offset) == static_cast<ssize_t>(size), "a file is mapped");
  return copy;
}

int __wrap_munmap(void* address, size_t /*size*/) {
  std::free(address);
  return 0;
}

int __wrap_madvise(void* /*address*/, size_t /*size*/, int /*advice*/) { return 0; }
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
