#include "engine/recall.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"

namespace quern {

using ir::page_tokens;

Recall::Recall(const LanguageModelInfo& model, const ContextOptions& options, int sequence)
    : window_(model.window),
      recurrent_(model.recurrent),
      first_slot_(sequence * state_slots_each),
      free_(window_pages_each(options, model)) {
  std::iota(free_.rbegin(), free_.rend(), sequence * std::ssize(free_));
}

int64_t Recall::first_entry(int64_t length) const {
  return std::max<int64_t>(length + 1 - window_, 0) / page_tokens;
}

bool Recall::holds_window(int64_t length) const {
  const auto before = [&](int64_t entry) { return std::ranges::lower_bound(held_, entry); };
  const int64_t first = first_entry(length);
  const int64_t end = divide_up(length, page_tokens);
  return window_ == 0 || before(end) - before(first) == end - first;
}

// The oldest page goes that no checkpoint needs, or else the oldest.
void Recall::add_page(int64_t step_start) {
  if (free_.empty()) {
    const auto past = std::ranges::lower_bound(held_, first_entry(step_start));
    auto victim = std::find_if(held_.begin(), past, [&](int64_t entry) {
      return std::ranges::none_of(checkpoints_, [&](const Checkpoint& kept) {
        return entry >= first_entry(kept.length) && entry * page_tokens < kept.length;
      });
    });
    if (victim == past) victim = held_.begin();
    free_.push_back(table_[*victim]);
    held_.erase(victim);
  }
  held_.push_back(std::ssize(table_));
  table_.push_back(free_.back());
  free_.pop_back();
}

Recall::Places Recall::append(int64_t step_start) {
  if (window_ > 0 && length_ % page_tokens == 0) add_page(step_start);
  const int32_t source = slot_;
  const auto is_kept = [&] { return std::ranges::count(checkpoints_, slot_, &Checkpoint::slot) > 0; };
  if (recurrent_ && (slot_ < 0 || is_kept())) {
    for (slot_ = first_slot_; is_kept();) ++slot_;
  }
  const int64_t page = window_ > 0 ? table_.back() : 0;
  return {static_cast<int32_t>(page * page_tokens + length_++ % page_tokens), source, slot_};
}

void Recall::checkpoint() {
  if (length_ == 0 || (!checkpoints_.empty() && checkpoints_.back().length == length_)) return;
  if (std::ssize(checkpoints_) == state_slots_each - 1) checkpoints_.erase(checkpoints_.begin());
  checkpoints_.push_back({length_, slot_});
}

void Recall::rewind(int64_t length) {
  if (length >= length_) return;
  std::erase_if(checkpoints_,
                [&](const Checkpoint& kept) { return kept.length > length || !holds_window(kept.length); });
  if (recurrent_ || !holds_window(length)) {
    const Checkpoint last = checkpoints_.empty() ? Checkpoint{0, -1} : checkpoints_.back();
    length = last.length;
    slot_ = last.slot;
  }
  length_ = length;
  if (window_ == 0) return;
  const int64_t entries = divide_up(length, page_tokens);
  for (; !held_.empty() && held_.back() >= entries; held_.pop_back()) free_.push_back(table_[held_.back()]);
  table_.resize(entries);
}

}  // namespace quern
