#include "base/local_time.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <string_view>

namespace quern {

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_s(&parts, &now);
  return parts;
}

// Windows's strftime knows fewer codes, and may end the process at any other. Here those stay as they are.
size_t format_time(std::span<char> text, const std::string& pattern, const std::tm& time) {
  constexpr std::string_view known = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyY%";
  std::string all;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const bool is_unpadded = pattern[at + 1] == '-';
    const size_t code = at + (is_unpadded ? 2 : 1);
    if (pattern[at] != '%' || known.find(pattern[code]) == std::string_view::npos) {
      all += pattern[at];
      continue;
    }
    const std::string field = fmt::format(fmt::runtime(std::string("{:%") + pattern[code] + '}'), time);
    all += field.substr(is_unpadded ? std::min(field.find_first_not_of("0 "), field.size() - 1) : 0);
    at = code;
  }
  return all.size() < text.size() ? all.copy(text.data(), all.size()) : 0;
}

}  // namespace quern
