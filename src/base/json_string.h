#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "base/utf8.h"

namespace quern {

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    if (next.state != Utf8Character::State::valid) {
      quoted += replacement_character;
    } else if (const size_t at = std::string_view("\"\\\n\r\t").find(text[0]); at != std::string_view::npos) {
      quoted += {'\\', R"("\nrt)"[at]};
    } else if (next.code < ' ') {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(next.code));
    } else {
      quoted += text.substr(0, next.size);
    }
    text.remove_prefix(next.size);
  }
  return quoted + '"';
}

}  // namespace quern
