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
  make_room(0, Clock::time_point::max());
}

Path WeightCache::file_for(std::string_view digest) const {
  std::string name;
  for (const char byte : digest) name += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return folder_ / name;
}

void WeightCache::note_use(const Path& file, int64_t size) {
  if (const auto known = places_.find(file); known != places_.end()) {
    size_ -= known->second->size;
    entries_.erase(known->second);
  }
  places_[file] = entries_.insert(entries_.end(), {file, size, Clock::now()});
  size_ += size;
}

bool WeightCache::make_room(int64_t size, Clock::time_point since) {
  auto spared = entries_.begin();
  for (int64_t excess = size_ + size - capacity_; excess > 0; excess -= spared++->size) {
    if (spared == entries_.end() || spared->used >= since) return false;
  }
  for (; entries_.begin() != spared; entries_.pop_front()) {
    std::error_code gone_already;
    fs::remove(entries_.front().file, gone_already);
    size_ -= entries_.front().size;
    places_.erase(entries_.front().file);
  }
  return true;
}

std::optional<std::string> WeightCache::find(std::string_view digest, int64_t size) {
  const Path file = file_for(digest);
  std::error_code error;
  if (fs::file_size(file, error) != static_cast<uintmax_t>(size)) return std::nullopt;
  std::string bytes(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(bytes.data(), size) || sha256(bytes) != digest)
    return std::nullopt;
  fs::last_write_time(file, fs::file_time_type::clock::now(), error);
  const std::lock_guard lock(mutex_);
  note_use(file, size);
  return bytes;
}

bool WeightCache::keep(std::string_view digest, std::string_view bytes, Clock::time_point since) {
  {
    const std::lock_guard lock(mutex_);
    if (!make_room(std::ssize(bytes), since)) return false;
    note_use(file_for(digest), std::ssize(bytes));
  }
  if (std::error_code error; fs::create_directories(folder_, error))
    fs::permissions(folder_, fs::perms::owner_all, error);
  AtomicFile file(file_for(digest));
  file.write(bytes);
  file.commit();
  return true;
}

}  // namespace quern::remote
