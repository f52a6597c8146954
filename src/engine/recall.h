// What one sequence holds in layers that forget: the pages of those with a window, and the slots of recurrent
// ones.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/context_options.h"

namespace quern {

// A sequence can go back to a checkpoint, and with windows alone to any length whose window is still held.
class Recall {
 public:
  Recall(const LanguageModelInfo& model, const ContextOptions& options, int sequence);

  struct Places {
    int32_t window_slot, state_source, state_target;
  };

  int64_t length() const { return length_; }
  // An entry that no window reaches may name a page that has been used again.
  std::span<const int32_t> window_table() const { return table_; }

  // For one more token, in a step that began at this length.
  Places append(int64_t step_start);
  // Keeps the present length within reach. The oldest checkpoint may go for it.
  void checkpoint();
  // Goes back to this length, or as little further as it must.
  void rewind(int64_t length);

 private:
  struct Checkpoint {
    int64_t length;
    int32_t slot;
  };

  // The first entry of the table that the token after so many reads.
  int64_t first_entry(int64_t length) const;
  bool holds_window(int64_t length) const;
  void add_page(int64_t step_start);

  int64_t window_;
  bool recurrent_;
  int32_t first_slot_;
  int64_t length_ = 0;
  int32_t slot_ = -1;  // of the state at that length
  std::vector<Checkpoint> checkpoints_;
  std::vector<int32_t> table_;
  std::vector<int64_t> held_;  // entries of the table, in order
  std::vector<int32_t> free_;
};

}  // namespace quern
