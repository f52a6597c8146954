#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace quern {

// Text from a file or a server, made fit for a message: short, and in printable ASCII.
inline std::string printable(std::string_view text) {
  constexpr size_t longest = 200;
  std::string result;
  for (const char c : text.substr(0, longest)) {
    result +=
        c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("\\x{:02X}", static_cast<unsigned char>(c));
  }
  return text.size() > longest ? result + "..." : result;
}

}  // namespace quern
