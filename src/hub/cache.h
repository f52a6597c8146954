// One repository's part of the Hugging Face cache:
//
//   models--owner--name/blobs/HASH              content; HASH.incomplete while it arrives
//   models--owner--name/snapshots/COMMIT/PATH   a relative link to a blob
//   models--owner--name/refs/main               the commit last used
//   .locks/models--owner--name/HASH.lock        held while a blob is written or linked
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hub/documents.h"

namespace quern {

// Commits, hashes and paths must have been checked. Only the last three functions write.
class RepositoryCache {
 public:
  RepositoryCache(const Path& cache, std::string_view repository);

  Path snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }
  Path entry(std::string_view commit, std::string_view path) const;
  Path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.hash; }
  Path unfinished_blob(const RemoteFile& file) const { return blob(file) += ".incomplete"; }
  Path lock(const RemoteFile& file) const { return locks_ / (file.hash + ".lock"); }

  std::optional<std::string> main_commit() const;
  FileNames files(std::string_view commit) const;  // without links whose blob is gone

  void create_folders() const;
  void link(std::string_view commit, const RemoteFile& file) const;  // the caller holds the file's lock
  void set_main_commit(std::string_view commit) const;

 private:
  Path folder_;
  Path locks_;
};

}  // namespace quern
