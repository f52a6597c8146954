// A worker's end.
#include <grpcpp/grpcpp.h>
#include <openssl/crypto.h>

#include <thread>

#include "backends/remote/grpc/endpoint.h"
#include "backends/remote/grpc/service.grpc.pb.h"
#include "backends/remote/session.h"
#include "base/error.h"

namespace quern::remote {
namespace {

class DeviceService final : public Devices::Service {
 public:
  explicit DeviceService(Worker& worker)
      : worker_(worker),
        digest_(*worker.settings.token == '\0' ? "" : sha256(bearer(worker.settings.token))) {}

  grpc::Status Use(grpc::ServerContext* context, grpc::ServerReaderWriter<Reply, Request>* stream) override
      try {
    if (!admits(*context)) return {grpc::StatusCode::UNAUTHENTICATED, "wrong token"};
    Session session(worker_);
    for (Request request; stream->Read(&request) && stream->Write(session.answer(request));) request = {};
    return grpc::Status::OK;
  } catch (...) {
    return {grpc::StatusCode::RESOURCE_EXHAUSTED, "it is out of memory"};
  }

 private:
  // Digests are compared, so that the time tells nothing of the token.
  bool admits(const grpc::ServerContext& context) const {
    if (digest_.empty()) return true;
    const auto given = context.client_metadata().find(token_header);
    return given != context.client_metadata().end() &&
           CRYPTO_memcmp(sha256({given->second.data(), given->second.size()}).data(), digest_.data(),
                         digest_.size()) == 0;
  }

  Worker& worker_;
  std::string digest_;
};

std::shared_ptr<grpc::ServerCredentials> credentials_for(const WorkerSettings& settings,
                                                         const Endpoint& endpoint) {
  const bool has_tls = *settings.certificate != '\0';
  if (has_tls != (*settings.private_key != '\0'))
    fail(Code::invalid_argument, "a certificate and its private key go together: give both");
  if (!endpoint.is_loopback && !settings.insecure && (!has_tls || *settings.token == '\0')) {
    fail(Code::invalid_argument,
         "on {}, other machines could use this one: give a token, a certificate and its key, or on a network "
         "that you trust --insecure",
         endpoint.host);
  }
  if (!has_tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back(
      {read_pem(settings.private_key, "PRIVATE KEY"), read_pem(settings.certificate, "CERTIFICATE")});
  return grpc::SslServerCredentials(options);
}

}  // namespace

void serve_by_grpc(const WorkerSettings* settings) {
  const Endpoint endpoint(settings->address);
  const auto credentials = credentials_for(*settings, endpoint);
  Worker worker(*settings);
  DeviceService service(worker);
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(settings->address, credentials, &port);
  builder.RegisterService(&service);
  builder.SetMaxReceiveMessageSize(most_message_bytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(2 * Worker::most_clients));
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A client that is cut off must not hold its memory for ever.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 25'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  const auto stop = [](grpc::Server* running) {
    running->Shutdown(std::chrono::system_clock::now());
    delete running;
  };
  const std::unique_ptr<grpc::Server, decltype(stop)> server(builder.BuildAndStart().release());
  if (!server || port == 0) {
    fail(Code::network, "cannot listen on {}: the port may be in use, or the address not this machine's{}",
         settings->address, *settings->certificate != '\0' ? ", or the key not the certificate's" : "");
  }
  settings->on_ready(settings->user, fmt::format("remote:{}:{}", endpoint.host, port).c_str());
  while (worker.keeps_serving()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

}  // namespace quern::remote
