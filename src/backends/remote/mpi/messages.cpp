#include "backends/remote/mpi/messages.h"

#include <mpi.h>

#include <algorithm>
#include <memory>
#include <thread>

#include "backends/remote/protocol.h"
#include "base/error.h"

namespace quern::remote::mpi {
namespace {

// MPI has no pings, so only small pieces show in time that a rank is lost. A shorter one ends its message.
constexpr size_t piece_bytes = 2 << 20;

// MPI's own waits have no deadline, and keep a core busy. Naps of a fiftieth of the wait cost little of
// either.
template <class Test>
bool comes_true(Clock::duration wait, Test test) {
  for (const Clock::time_point start = Clock::now(); !test();) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > wait) return false;
    if (waited > std::chrono::microseconds(200))
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 50, std::chrono::milliseconds(2)));
  }
  return true;
}

// `start` gets the bytes and the request.
template <class Start>
std::string transfer(std::string bytes, Start start) {
  auto buffer = std::make_unique<std::string>(std::move(bytes));
  MPI_Request request = MPI_REQUEST_NULL;
  check_status(start(buffer->data(), static_cast<int>(buffer->size()), &request));
  const auto is_done = [&] {
    int done = 0;
    check_status(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    return done != 0;
  };
  if (comes_true(time_to_send(buffer->size()), is_done)) return std::move(*buffer);
  [[maybe_unused]] const std::string* kept = buffer.release();  // MPI may yet touch it
  fail_on_silence();
}

std::optional<Message> receive_piece(int rank, int tag, Clock::duration wait) {
  MPI_Message match = MPI_MESSAGE_NULL;
  MPI_Status status = {};
  const auto has_come = [&] {
    int found = 0;
    check_status(
        MPI_Improbe(rank, tag == any_tag ? MPI_ANY_TAG : tag, MPI_COMM_WORLD, &found, &match, &status));
    return found != 0;
  };
  if (!comes_true(wait, has_come)) return std::nullopt;
  int length = 0;
  check_status(MPI_Get_count(&status, MPI_BYTE, &length));
  return Message{status.MPI_TAG,
                 transfer(std::string(length, '\0'), [&](char* bytes, int size, MPI_Request* request) {
                   return MPI_Imrecv(bytes, size, MPI_BYTE, &match, request);
                 })};
}

}  // namespace

void fail_on_silence() {
  fail(Code::network, "it does not answer; check its machine, and start the job again");
}

void check_status(int status) {
  if (status == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(Code::network, text.substr(0, length));
}

void send(int rank, const Message& message) {
  for (size_t start = 0; start <= message.bytes.size(); start += piece_bytes) {
    transfer(message.bytes.substr(start, piece_bytes), [&](char* bytes, int size, MPI_Request* request) {
      return MPI_Isend(bytes, size, MPI_BYTE, rank, message.tag, MPI_COMM_WORLD, request);
    });
  }
}

std::optional<Message> receive(int rank, int tag, Clock::duration wait) {
  std::optional<Message> message = receive_piece(rank, tag, wait);
  if (!message) return std::nullopt;
  for (size_t last = message->bytes.size(); last == piece_bytes;) {
    const std::optional<Message> piece = receive_piece(rank, message->tag, patience);
    if (!piece) fail_on_silence();
    message->bytes += piece->bytes;
    last = piece->bytes.size();
  }
  return message;
}

}  // namespace quern::remote::mpi
