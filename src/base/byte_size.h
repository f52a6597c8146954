#pragma once

#include <fmt/core.h>

#include <string>

namespace quern {

// "1.50 GiB", for people.
inline std::string byte_size(double bytes) {
  return bytes < 0x1p30 ? fmt::format("{:.2f} MiB", bytes / 0x1p20)
                        : fmt::format("{:.2f} GiB", bytes / 0x1p30);
}

}  // namespace quern
