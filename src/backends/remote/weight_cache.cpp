#include "backends/remote/weight_cache.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "backends/remote/protocol.h"
#include "base/error.h"

namespace quern::remote {

namespace fs = std::filesystem;

WeightCache::WeightCache(const Path& caches, int64_t capacity)
    : folder_(caches / "worker-weights-1"), capacity_(capacity) {
  std::error_code error;
  std::vector<std::tuple<fs::file_time_type, Path, uintmax_t>> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const uintmax_t size = entry.file_size(error);
    if (!error) found.emplace_back(entry.last_write_time(error), entry.path(), size);
  }
  std::ranges::sort(found);
  for (const auto& [time, file, size] : found) note_use(file, static_cast<int64_t>(size));
}

Path WeightCache::file_for(std::string_view digest) const {
  std::string name;
  for (const char byte : digest) name += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return folder_ / name;
}

void WeightCache::note_use(const Path& file, int64_t size) {
  const std::lock_guard lock(mutex_);
  if (const auto known = places_.find(file); known != places_.end()) {
    size_ -= known->second->size;
    entries_.erase(known->second);
  }
  places_[file] = entries_.insert(entries_.end(), {file, size});
  for (size_ += size; size_ > capacity_; entries_.pop_front()) {
    std::error_code gone_already;
    fs::remove(entries_.front().file, gone_already);
    size_ -= entries_.front().size;
    places_.erase(entries_.front().file);
  }
}

std::optional<std::string> WeightCache::find(std::string_view digest, int64_t size) {
  const Path file = file_for(digest);
  std::error_code error;
  if (fs::file_size(file, error) != static_cast<uintmax_t>(size)) return std::nullopt;
  std::string bytes(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(bytes.data(), size) || sha256(bytes) != digest)
    return std::nullopt;
  fs::last_write_time(file, fs::file_time_type::clock::now(), error);
  note_use(file, size);
  return bytes;
}

void WeightCache::keep(std::string_view digest, std::string_view bytes) {
  if (std::error_code error; fs::create_directories(folder_, error))
    fs::permissions(folder_, fs::perms::owner_all, error);
  AtomicFile file(file_for(digest));
  file.write(bytes);
  file.commit();
  note_use(file_for(digest), std::ssize(bytes));
}

}  // namespace quern::remote
