// Rank 0 is the only client. From it, an empty message ends a connection, or with tag 0 the service. From a
// worker, an empty message says that it is still at work.
#include <mpi.h>

#include <atomic>
#include <charconv>
#include <future>
#include <map>

#include "backends/kit/guarded.h"
#include "backends/remote/client.h"
#include "backends/remote/mpi/messages.h"
#include "backends/remote/session.h"
#include "base/printable.h"

namespace quern::remote::mpi {
namespace {

constexpr int closing_tag = 0;
constexpr int last_tag = 32767;  // the least that MPI promises

// Facts about the process, as MPI's own state is.
std::atomic<int> connections = 0;
std::atomic<bool> has_lost_a_rank = false;

int rank_count() {
  int ranks = 0;
  check_status(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
  return ranks;
}

class MpiLink final : public Link {
 public:
  explicit MpiLink(int rank) : rank_(rank), tag_(connections++ % last_tag + 1) {}

  ~MpiLink() override {
    try {
      if (!has_lost_a_rank) send(rank_, {tag_});
    } catch (...) {
      has_lost_a_rank = true;
    }
  }

  Reply exchange(const Request& request) override try {
    send(rank_, {tag_, request.SerializeAsString()});
    for (const auto end = Clock::now() + longest_request; Clock::now() < end;) {
      const std::optional<Message> message = receive(rank_, tag_, patience);
      if (!message) break;
      if (Reply reply; !message->bytes.empty() && reply.ParseFromString(message->bytes)) return reply;
    }
    fail_on_silence();
  } catch (...) {
    has_lost_a_rank = true;
    throw;
  }

 private:
  int rank_;
  int tag_;
};

void connect_rank(const char* name, const quern_plugin_option* /*options*/, size_t /*option_count*/,
                  Connected* connected) {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (started == 0 || ended != 0)
    fail(Code::device, "there is no device {} outside a cluster: start quern with mpirun or srun",
         printable(name));
  // The other ranks still hold what they were sent.
  if (has_lost_a_rank) fail(Code::network, "the cluster has lost a rank: start the job again");
  *connected = open_remote(name, [&](const std::string& place) {
    int rank = 0;
    const auto [end, error] = std::from_chars(place.data(), place.data() + place.size(), rank);
    if (error != std::errc() || end != place.data() + place.size() || rank < 1 || rank >= rank_count())
      fail(Code::device, "there is no device {}: the workers are mpi:1 to mpi:{}", printable(name),
           rank_count() - 1);
    return std::make_unique<MpiLink>(rank);
  });
}

// Each connection's requests are answered on other threads, so that this one can show signs of life.
class Connection {
 public:
  explicit Connection(Worker& worker) : session_(worker) {}

  void begin(const std::string& bytes) {
    Request request;
    if (!request.ParseFromString(bytes)) request.Clear();
    last_sign_ = Clock::now();
    reply_ = std::async(std::launch::async, [this, request = std::move(request)] {
      return session_.answer(request).SerializeAsString();
    });
  }

  // True while it is still at work.
  bool attend(int tag) {
    if (!reply_.valid()) return false;
    if (reply_.wait_for(std::chrono::milliseconds(2)) == std::future_status::ready) {
      send(0, {tag, reply_.get()});
    } else if (Clock::now() - last_sign_ > patience / 5) {
      last_sign_ = Clock::now();
      send(0, {tag});
    }
    return reply_.valid();
  }

 private:
  Session session_;
  Clock::time_point last_sign_;
  std::future<std::string> reply_;
};

void serve_rank_0(const WorkerSettings* settings) {
  Worker worker(*settings);
  std::map<int, Connection> open;
  for (bool is_busy = false; worker.keeps_serving();) {
    const std::optional<Message> message = receive(0, any_tag, std::chrono::milliseconds(is_busy ? 0 : 100));
    if (message && message->tag == closing_tag) {
      open.clear();
      send(0, {closing_tag});
      return check_status(MPI_Finalize());
    }
    if (message && message->bytes.empty()) open.erase(message->tag);
    if (message && !message->bytes.empty())
      open.try_emplace(message->tag, worker).first->second.begin(message->bytes);
    is_busy = false;
    for (auto& [tag, connection] : open) is_busy |= connection.attend(tag);
  }
}

void join_ranks(int32_t* rank, int32_t* ranks) {
  int started = 0;
  MPI_Initialized(&started);
  if (started != 0) fail(Code::invalid_argument, "MPI is in use already, and a process joins a cluster once");
  int level = 0;
  check_status(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
  check_status(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  if (level < MPI_THREAD_MULTIPLE)
    fail(Code::unsupported,
         "this MPI library does not allow threads: use one built with MPI_THREAD_MULTIPLE");
  check_status(MPI_Comm_rank(MPI_COMM_WORLD, rank));
  *ranks = rank_count();
}

// MPI_Finalize would wait for a lost rank for ever. Without it, the launcher ends them all.
void leave_ranks() noexcept try {
  for (int rank = 1; rank < rank_count(); ++rank) {
    if (has_lost_a_rank) return;
    send(rank, {closing_tag});
    if (!receive(rank, closing_tag, patience)) return;
  }
  MPI_Finalize();
} catch (...) {
  return;
}

}  // namespace
}  // namespace quern::remote::mpi

const quern::Transport* quern_transport_entry() {
  using namespace quern::remote::mpi;
  using quern::kit::Guarded;
  static const quern::Transport transport = {quern::transport_abi_version, Guarded<connect_rank>::call,
                                             Guarded<serve_rank_0>::call, Guarded<join_ranks>::call,
                                             leave_ranks};
  return &transport;
}
