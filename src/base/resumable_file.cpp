#include "base/resumable_file.h"

#include <system_error>
#include <utility>

#include "base/error.h"

namespace quern {
namespace {

[[noreturn]] void fail_to_write(const Path& path) {
  const Failure failure = last_failure();
  fail(Code::io, "cannot write {}: {}", to_utf8(path), failure.reason);
}

}  // namespace

ResumableFile::ResumableFile(Path unfinished) : path_(std::move(unfinished)) {
  if (exists(path_)) size_ = file_size(path_);
  descriptor_ = Descriptor::for_appending(path_);
  if (!descriptor_.is_open()) fail_to_write(path_);
}

ResumableFile::~ResumableFile() {
  if (!descriptor_.is_open()) return;
  descriptor_.close();
  std::error_code ignored;
  if (size_on_disk(path_) == 0) remove(path_, ignored);
}

void ResumableFile::append(std::string_view bytes) {
  if (!descriptor_.write(bytes)) fail_to_write(path_);
  size_ += bytes.size();
}

void ResumableFile::clear() {
  if (!descriptor_.clear()) fail_to_write(path_);
  size_ = 0;
}

void ResumableFile::commit(const Path& finished) {
  if (!descriptor_.flush_to_disk() || !descriptor_.close() || !replace_file(path_, finished))
    fail_to_write(finished);
}

}  // namespace quern
