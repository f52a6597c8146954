#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern {

// Which of a KV cache's pages each sequence holds. The bytes are the device's.
class KvPages {
 public:
  KvPages(int64_t page_count, int sequences);

  std::span<const int32_t> table(int sequence) const { return tables_[sequence]; }

  // Takes or returns pages so that the sequence holds just `tokens`.
  void resize(int sequence, int64_t tokens);
  int32_t slot(int sequence, int64_t position) const;

  // The sequence's pages become the first so many of another's.
  void share(int sequence, int other, int64_t pages);
  // This length, or the start of its page if others hold that too, since nobody may write there.
  int64_t writable_from(int sequence, int64_t length) const;

 private:
  int64_t page_count_;
  std::vector<int32_t> free_;     // the next one last
  std::vector<int32_t> holders_;  // of each page
  std::vector<std::vector<int32_t>> tables_;
};

}  // namespace quern
