#include "base/local_time.h"

namespace quern {

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  return parts;
}

size_t format_time(std::span<char> text, const std::string& pattern, const std::tm& time) {
  return std::strftime(text.data(), text.size(), pattern.c_str(), &time);
}

}  // namespace quern
