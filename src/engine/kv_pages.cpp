#include "engine/kv_pages.h"

#include <numeric>

#include "base/error.h"
#include "base/numbers.h"
#include "ir/type.h"

namespace quern {

// Low pages go first and returned ones are reused, so memory that is never needed is never touched.
KvPages::KvPages(int64_t page_count, int sequences)
    : page_count_(page_count), free_(page_count), holders_(page_count), tables_(sequences) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

void KvPages::resize(int sequence, int64_t tokens) {
  std::vector<int32_t>& table = tables_[sequence];
  const int64_t needed = divide_up(tokens, ir::page_tokens);
  if (needed - std::ssize(table) > std::ssize(free_)) {
    fail(Code::context_full, "the cache's {} pages are all in use: use a larger context", page_count_);
  }
  for (; std::ssize(table) < needed; free_.pop_back()) holders_[table.emplace_back(free_.back())] = 1;
  for (; std::ssize(table) > needed; table.pop_back()) {
    if (--holders_[table.back()] == 0) free_.push_back(table.back());
  }
}

void KvPages::share(int sequence, int other, int64_t pages) {
  resize(sequence, 0);
  tables_[sequence].assign(tables_[other].begin(), tables_[other].begin() + pages);
  for (const int32_t page : tables_[sequence]) ++holders_[page];
}

int64_t KvPages::writable_from(int sequence, int64_t length) const {
  const int64_t rest = length % ir::page_tokens;
  return rest > 0 && holders_[tables_[sequence][length / ir::page_tokens]] > 1 ? length - rest : length;
}

int32_t KvPages::slot(int sequence, int64_t position) const {
  return static_cast<int32_t>(tables_[sequence][position / ir::page_tokens] * ir::page_tokens +
                              position % ir::page_tokens);
}

}  // namespace quern
