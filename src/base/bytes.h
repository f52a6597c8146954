#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace quern {

// Read-only bytes at any alignment, and a share in whatever keeps them alive.
struct Bytes {
  std::span<const uint8_t> data;
  std::shared_ptr<const void> owner;
  bool mapped = false;  // from a file, so that holding them costs no memory

  static Bytes owning(std::vector<uint8_t> buffer) {
    auto held = std::make_shared<const std::vector<uint8_t>>(std::move(buffer));
    return {*held, held};
  }
};

}  // namespace quern
