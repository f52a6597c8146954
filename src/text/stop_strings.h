#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace quern {

// Ends a stream of text before the first stop string to be completed; of several that the same byte
// completes, before the longest. The result does not depend on how the text is cut into pushes. If the stop
// strings and each push are valid UTF-8, so is each result.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);  // fails for an empty string

  // The text that can no longer be part of a stop string. Nothing, once stopped.
  std::string push(std::string_view text);
  bool stopped() const { return stopped_; }
  // At the end of the stream: the start of a stop string that was never completed.
  std::string finish();

 private:
  // A Knuth-Morris-Pratt matcher.
  struct Stop {
    std::string text;
    std::vector<size_t> border;  // for each length of prefix, its longest proper suffix that is a prefix too
    size_t matched = 0;

    size_t after(size_t length, char next) const;
  };

  std::vector<Stop> stops_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace quern
