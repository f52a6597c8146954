// The text that a window continues: the caller's prompt, and as much of the transcript as fits after it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace quern {

class WhisperPrompt {
 public:
  // Of a prompt that is longer than `capacity`, the end is kept.
  WhisperPrompt(std::span<const int32_t> given, size_t capacity)
      : capacity_(capacity),
        given_(std::min(given.size(), capacity)),
        tokens_(given.end() - static_cast<std::ptrdiff_t>(given_), given.end()) {}

  const std::vector<int32_t>& tokens() const { return tokens_; }

  void add_transcript(std::span<const int32_t> tokens) {
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    if (tokens_.size() <= capacity_) return;
    const auto oldest = tokens_.begin() + static_cast<std::ptrdiff_t>(given_);
    tokens_.erase(oldest, oldest + static_cast<std::ptrdiff_t>(tokens_.size() - capacity_));
  }

  void forget_transcript() { tokens_.resize(given_); }

 private:
  size_t capacity_;
  size_t given_;
  std::vector<int32_t> tokens_;
};

}  // namespace quern
