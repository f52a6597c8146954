// Pieces of weights on disk, each in a file named by its SHA-256. The folder's name holds the format's
// version.
#pragma once

#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "base/file.h"

namespace quern::remote {

// Any thread may use it, and several processes the same folder. Those that were used longest ago go first.
class WeightCache {
 public:
  using Clock = std::chrono::steady_clock;

  WeightCache(const Path& caches, int64_t capacity);

  // Nothing unless it is there, whole.
  std::optional<std::string> find(std::string_view digest, int64_t size);
  // False if it would displace a piece that was used `since` then. Or a model a little larger than the cache
  // would lose each piece just before it is needed.
  bool keep(std::string_view digest, std::string_view bytes, Clock::time_point since);

 private:
  struct Entry {
    Path file;
    int64_t size;
    Clock::time_point used;
  };

  Path file_for(std::string_view digest) const;
  // Both need the lock.
  void note_use(const Path& file, int64_t size);
  bool make_room(int64_t size, Clock::time_point since);

  Path folder_;
  int64_t capacity_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the latest last
  std::map<Path, std::list<Entry>::iterator> places_;
  int64_t size_ = 0;
};

}  // namespace quern::remote
