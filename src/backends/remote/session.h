#pragma once

#include "backends/remote/hosted.h"

namespace quern::remote {

// A worker's end of one connection. All that the client made goes with it.
class Session {
 public:
  explicit Session(Worker& worker) : worker_(worker) {}

  // A request may hold anything. Its failure is in the reply.
  Reply answer(const Request& request);

 private:
  void handle(const Request& request, Reply& reply);
  void open(const Request::Open& request, Reply::Device& facts);
  void check(const Request::Graph& message, Reply& reply);

  Worker& worker_;
  std::optional<Worker::Account> account_;
  const OfferedDevice* device_ = nullptr;
  size_t kernel_count_ = 0;
  uint64_t last_handle_ = 0;
  std::map<uint64_t, std::shared_ptr<HostedProgram>> programs_;
  std::map<uint64_t, std::shared_ptr<HostedInstance>> instances_;
};

}  // namespace quern::remote
