#include <algorithm>

#include "base/ascii.h"
#include "hub/hub.h"

namespace quern {
namespace {

bool is_label(std::string_view text) {
  constexpr size_t longest = 96;
  const auto is_end = [](char c) { return is_ascii_word(c) || c == '_'; };
  const auto is_inner = [&](char c) { return is_end(c) || c == '-' || c == '.'; };
  return !text.empty() && text.size() <= longest && is_end(text.front()) && is_end(text.back()) &&
         std::ranges::all_of(text, is_inner);
}

// The hub's own rule. It forbids "--" since the cache writes that for the slash.
bool is_repository_part(std::string_view text) {
  return is_label(text) && text.find("--") == std::string_view::npos &&
         text.find("..") == std::string_view::npos;
}

}  // namespace

std::optional<HubName> parse_hub_name(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos || !is_repository_part(repository.substr(0, slash)) ||
      !is_repository_part(repository.substr(slash + 1)) || repository.ends_with(".git")) {
    return std::nullopt;
  }
  if (colon == std::string_view::npos) return HubName{std::string(repository), ""};
  const std::string_view quant = text.substr(colon + 1);
  if (!is_label(quant)) return std::nullopt;
  return HubName{std::string(repository), std::string(quant)};
}

}  // namespace quern
