#include "text/stop_strings.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace quern {

// How much of the text is matched when `next` follows its first `length` bytes.
size_t StopStrings::Stop::after(size_t length, char next) const {
  while (length > 0 && text[length] != next) length = border[length];
  return text[length] == next ? length + 1 : 0;
}

StopStrings::StopStrings(std::vector<std::string> stops) {
  for (std::string& text : stops) {
    if (text.empty())
      fail(Code::invalid_argument, "an empty stop string would stop every reply: leave it out");
    Stop& stop = stops_.emplace_back();
    stop.text = std::move(text);
    stop.border.resize(stop.text.size());
    for (size_t length = 2; length < stop.text.size(); ++length) {
      stop.border[length] = stop.after(stop.border[length - 1], stop.text[length - 1]);
    }
  }
}

std::string StopStrings::push(std::string_view text) {
  if (stopped_) return {};
  for (const char byte : text) {
    held_ += byte;
    size_t completed = 0;
    for (Stop& stop : stops_) {
      stop.matched = stop.after(stop.matched, byte);
      if (stop.matched == stop.text.size()) completed = std::max(completed, stop.matched);
    }
    if (completed > 0) {
      stopped_ = true;
      held_.resize(held_.size() - completed);
      return std::exchange(held_, {});
    }
  }
  size_t pending = 0;
  for (const Stop& stop : stops_) pending = std::max(pending, stop.matched);
  std::string safe = held_.substr(0, held_.size() - pending);
  held_.erase(0, safe.size());
  return safe;
}

std::string StopStrings::finish() {
  for (Stop& stop : stops_) stop.matched = 0;
  return std::exchange(held_, {});
}

}  // namespace quern
