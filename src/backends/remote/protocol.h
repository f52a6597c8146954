// What both ends agree on, besides the messages.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "backends/remote/messages.pb.h"

namespace quern::remote {

inline constexpr uint32_t protocol_version = 1;
inline constexpr int most_message_bytes = 512 << 20;

// A worker that shows no sign of life for this long is lost.
inline constexpr std::chrono::seconds patience(10);
// One that shows signs, but no reply, is given this long.
inline constexpr std::chrono::hours longest_request(1);
// The time to send a message in, at a megabyte a second.
inline std::chrono::seconds time_to_send(size_t bytes) {
  return patience + std::chrono::seconds(bytes >> 20);
}

std::string sha256(std::string_view bytes);

}  // namespace quern::remote
