// A client's end of a gRPC stream.
#include <grpcpp/grpcpp.h>

#include <future>
#include <thread>

#include "backends/remote/grpc/endpoint.h"
#include "backends/remote/grpc/service.grpc.pb.h"
#include "base/error.h"

namespace quern::remote {
namespace {

std::shared_ptr<grpc::Channel> channel_to(const std::string& address, const Credentials& credentials,
                                          bool uses_tls) {
  // Pings find a worker that is frozen or cut off, however long a step may take.
  constexpr int patience_ms = std::chrono::milliseconds(patience).count();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, patience_ms / 5);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patience_ms - patience_ms / 5);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // or a worker that is back would be tried late
  arguments.SetMaxReceiveMessageSize(most_message_bytes);
  return grpc::CreateCustomChannel(
      "dns:///" + address,
      uses_tls ? grpc::SslCredentials({credentials.ca.empty() ? "" : read_pem(credentials.ca, "CERTIFICATE")})
               : grpc::InsecureChannelCredentials(),
      arguments);
}

class GrpcLink final : public Link {
 public:
  GrpcLink(const std::string& address, const Credentials& credentials, bool uses_tls)
      : uses_tls_(uses_tls), stub_(Devices::NewStub(channel_to(address, credentials, uses_tls))) {
    if (!credentials.token.empty()) context_.AddMetadata(token_header, bearer(credentials.token));
    stream_ = stub_->PrepareAsyncUse(&context_, &queue_);
    // Pings are answered only while some thread waits on the queue.
    poller_ = std::thread([this] {
      void* tag = nullptr;
      for (bool ok = false; queue_.Next(&tag, &ok);)
        std::promise<bool>(std::move(*static_cast<std::promise<bool>*>(tag))).set_value(ok);
    });
  }

  ~GrpcLink() override {
    context_.TryCancel();
    stream_.reset();
    queue_.Shutdown();
    poller_.join();
  }

  Reply exchange(const Request& request) override {
    Reply reply;
    if ((std::exchange(is_started_, true) || await(patience, [&](void* tag) { stream_->StartCall(tag); })) &&
        await(time_to_send(request.ByteSizeLong()), [&](void* tag) { stream_->Write(request, tag); }) &&
        await(request.has_open() ? patience : longest_request,
              [&](void* tag) { stream_->Read(&reply, tag); }))
      return reply;
    const bool timed_out = timed_out_;
    grpc::Status status;
    await(std::chrono::seconds(1), [&](void* tag) { stream_->Finish(&status, tag); });
    if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED)
      fail(Code::network, "it refuses the token: set QUERN_REMOTE_TOKEN to the worker's");
    const std::string cause = timed_out ? "it does not answer" : status.error_message();
    if (!request.has_open()) fail(Code::network, "{}; check its machine, and load the model again", cause);
    fail(Code::network, "{}; check that `quern worker` runs there, {}", cause,
         uses_tls_
             ? "with a certificate for that name which QUERN_REMOTE_CA trusts; if it runs with --insecure, "
               "set QUERN_REMOTE_INSECURE=1"
             : "and if it has a certificate, set QUERN_REMOTE_CA");
  }

 private:
  template <class Start>
  bool await(std::chrono::seconds deadline, Start start) {
    std::promise<bool> done;
    std::future<bool> outcome = done.get_future();
    start(&done);
    if (outcome.wait_for(deadline) == std::future_status::timeout) {
      timed_out_ = true;
      context_.TryCancel();
    }
    return outcome.get() && !timed_out_;
  }

  bool uses_tls_;
  bool is_started_ = false;
  bool timed_out_ = false;
  std::unique_ptr<Devices::Stub> stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Request, Reply>> stream_;
  std::thread poller_;
};

}  // namespace

std::unique_ptr<Link> connect_by_grpc(const std::string& address, const Credentials& credentials) {
  const bool is_loopback = Endpoint(address).is_loopback;
  return std::make_unique<GrpcLink>(address, credentials,
                                    !credentials.insecure && (!is_loopback || !credentials.ca.empty()));
}

}  // namespace quern::remote
