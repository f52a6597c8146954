#include "base/file.h"

#include <random>
#include <system_error>

#include "base/error.h"

namespace quern {

void fail_on_file(std::string_view action, const Path& path) {
  const Failure failure = last_failure();
  fail(failure.code, "cannot {} {}: {}", action, to_utf8(path), failure.reason);
}

Path path_from_utf8(std::string_view text) {
#ifdef _WIN32  // whose C library takes the '?' of these prefixes for a wildcard
  if (text.starts_with(R"(\\?\UNC\)")) return u8R"(\\)" + std::u8string(text.begin() + 8, text.end());
  if (text.starts_with(R"(\\?\)") && text.size() > 5 && text[5] == ':') text.remove_prefix(4);
#endif
  return std::u8string(text.begin(), text.end());
}

std::string to_utf8(const Path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

AtomicFile::~AtomicFile() {
  descriptor_ = Descriptor();
  std::error_code ignored;
  if (!temporary_.empty()) remove(temporary_, ignored);
}

void AtomicFile::name_temporary() {
  temporary_ = path_;
  temporary_ += fmt::format(".{:08x}.tmp", std::random_device()());
}

void AtomicFile::write(std::string_view bytes) {
  if (!descriptor_.is_open()) open_stream();
  if (!(temporary_.empty() ? descriptor_.write_to_stream(bytes) : descriptor_.write(bytes)))
    fail_on_file("write", path_);
}

void AtomicFile::commit() {
  if (temporary_.empty()) {
    if (!descriptor_.is_open()) open_stream();
    if (!descriptor_.close()) fail_on_file("write", path_);
    return;
  }
  if (!descriptor_.flush_to_disk() || !descriptor_.close() || !replace_file(temporary_, path_))
    fail_on_file("write", path_);
  temporary_.clear();
}

}  // namespace quern
