#include "hub/cache.h"

#include "base/ascii.h"

namespace quern {
namespace {

namespace fs = std::filesystem;

void create_folder(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail(Code::io, "cannot create {}: {}", to_utf8(path), error.message());
}

}  // namespace

RepositoryCache::RepositoryCache(const Path& cache, std::string_view repository) {
  const size_t slash = repository.find('/');
  const std::string name =
      fmt::format("models--{}--{}", repository.substr(0, slash), repository.substr(slash + 1));
  folder_ = cache / name;
  locks_ = cache / ".locks" / name;
}

Path RepositoryCache::entry(std::string_view commit, std::string_view path) const {
  return snapshot(commit) / path_from_utf8(path);
}

std::optional<std::string> RepositoryCache::main_commit() const {
  const Path path = folder_ / "refs" / "main";
  if (!size_on_disk(path)) return std::nullopt;
  const auto file = MappedFile::open(path);
  const std::string_view commit = ascii_trimmed(file->text());
  if (!is_hex_digest(commit, 40)) return std::nullopt;
  return std::string(commit);
}

FileNames RepositoryCache::files(std::string_view commit) const {
  const Path root = snapshot(commit);
  FileNames names;
  std::error_code absent;
  for (const auto& item : fs::recursive_directory_iterator(root, absent)) {
    if (!size_on_disk(item.path())) continue;
    const std::u8string name = item.path().lexically_relative(root).generic_u8string();
    names.emplace(name.begin(), name.end());
  }
  return names;
}

void RepositoryCache::create_folders() const {
  create_folder(folder_ / "blobs");
  create_folder(locks_);
}

void RepositoryCache::link(std::string_view commit, const RemoteFile& file) const {
  const Path path = entry(commit, file.path);
  create_folder(path.parent_path());
  std::error_code error;
  fs::remove(path, error);
  fs::create_symlink(blob(file).lexically_relative(path.parent_path()), path, error);
  // On a disk without links, such as exFAT, the snapshot holds the file itself. huggingface_hub does the
  // same.
  if (error == std::errc::operation_not_permitted || error == std::errc::operation_not_supported ||
      error == std::errc::function_not_supported) {
    fs::rename(blob(file), path, error);
  }
  if (error) fail(Code::io, "cannot create {}: {}", to_utf8(path), error.message());
}

void RepositoryCache::set_main_commit(std::string_view commit) const {
  if (main_commit() == commit) return;  // so that a read-only cache serves
  create_folder(folder_ / "refs");
  AtomicFile file(folder_ / "refs" / "main");
  file.write(commit);
  file.commit();
}

}  // namespace quern
