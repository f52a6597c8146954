#pragma once

#include <algorithm>
#include <string_view>

namespace quern {

// Whether a file name with '/' between its folders stays below the folder that it is joined to, on any
// system. By the name alone: the hub's cache makes every file a link to outside its folder.
inline bool is_contained_path(std::string_view path) {
  const auto is_special = [](unsigned char c) { return c < ' ' || c == 0x7f || c == '\\' || c == ':'; };
  if (std::ranges::any_of(path, is_special)) return false;
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    // Windows drops trailing dots and spaces, so ".. " would climb too.
    if (path.substr(start, end - start).find_first_not_of(". ") == std::string_view::npos) return false;
    start = end + 1;
  }
  return true;
}

}  // namespace quern
