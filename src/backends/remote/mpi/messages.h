// MPI's sends and receives, with deadlines. A connection is a tag.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace quern::remote::mpi {

using Clock = std::chrono::steady_clock;

struct Message {
  int tag;
  std::string bytes;
};

inline constexpr int any_tag = -1;

// Fails with Code::network and MPI's own words.
void check_status(int status);
[[noreturn]] void fail_on_silence();
// Both fail if a transfer stalls.
void send(int rank, const Message& message);
// Nothing if none begins to arrive in time.
std::optional<Message> receive(int rank, int tag, Clock::duration wait);

}  // namespace quern::remote::mpi
