#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern {

// Which of a KV cache's pages each sequence holds. The bytes are the device's.
class KvPages {
 public:
  KvPages(int64_t page_count, int sequences);

  int64_t page_count() const { return page_count_; }
  std::span<const int32_t> table(int sequence) const { return tables_[sequence]; }

  // Takes or returns pages so that the sequence holds just `tokens`.
  void resize(int sequence, int64_t tokens);
  int32_t slot(int sequence, int64_t position) const;

 private:
  int64_t page_count_;
  std::vector<int32_t> free_;  // the next one last
  std::vector<std::vector<int32_t>> tables_;
};

}  // namespace quern
