#include "backends/remote/session.h"

#include <span>

#include "base/plugin_call.h"
#include "base/resources.h"

namespace quern::remote {
namespace {

constexpr size_t most_handles = 1024;  // of each kind

template <class T>
const std::shared_ptr<T>& held(const std::map<uint64_t, std::shared_ptr<T>>& all, uint64_t handle) {
  const auto found = all.find(handle);
  if (found == all.end()) fail(Code::invalid_argument, "this connection has no such handle as {}", handle);
  return found->second;
}

template <class T>
void drop(std::map<uint64_t, std::shared_ptr<T>>& all, uint64_t handle) {
  held(all, handle);
  all.erase(handle);
}

void check_room(size_t count, std::string_view kind) {
  if (count == most_handles)
    fail(Code::out_of_memory, "a client may have {} {}: free some", most_handles, kind);
}

}  // namespace

Reply Session::answer(const Request& request) {
  Reply reply;
  try {
    handle(request, reply);
    reply.set_status(0);
  } catch (...) {
    const Error error = current_error();
    reply.Clear();
    reply.set_status(static_cast<int32_t>(error.code()));
    reply.set_error(error.what());
  }
  return reply;
}

void Session::open(const Request::Open& request, Reply::Device& facts) {
  if (request.version() != protocol_version) {
    fail(Code::unsupported, "it speaks version {} of the protocol and the client {}: install matching builds",
         protocol_version, request.version());
  }
  const size_t count = worker_.settings.device_count;
  if (request.device() >= count) fail(Code::not_found, "its devices are numbered 0 to {}", count - 1);
  account_.emplace(worker_);
  device_ = &worker_.settings.devices[request.device()];
  facts.set_description(fmt::format("{}, {}", device_->info.name, device_->info.description));
  facts.set_variant(device_->info.variant);
  facts.set_offered(static_cast<int32_t>(count));
  facts.set_has_cache(worker_.cache.has_value());
  const quern_plugin_kernel* rows = nullptr;
  kernel_count_ = device_->table->list_kernels(device_->handle, &rows);
  for (const quern_plugin_kernel& row : std::span(rows, kernel_count_)) {
    Reply::Kernel& kernel = *facts.add_kernels();
    kernel.set_name(row.name), kernel.set_op(row.op), kernel.set_role(row.role),
        kernel.set_rounds(row.rounds);
    if (row.unavailable != nullptr) kernel.set_unavailable(row.unavailable);
  }
}

void Session::check(const Request::Graph& message, Reply& reply) {
  const quern_plugin_on_refusal note = [](void* user, int32_t node, const char* reason) {
    Reply::Refusal& refusal = *static_cast<Reply*>(user)->add_refusals();
    refusal.set_node(node);
    refusal.set_reason(reason);
  };
  call_plugin(device_->table->check, device_->handle, ReceivedGraph(message, kernel_count_).view.view(), note,
              &reply);
}

void Session::handle(const Request& request, Reply& reply) {
  if (request.has_open() && device_ == nullptr) return open(request.open(), *reply.mutable_device());
  if (request.has_open() || device_ == nullptr || !account_)
    fail(Code::invalid_argument, "a connection opens one device, before all else");
  switch (request.what_case()) {
    case Request::kFreeMemory: {
      int64_t free = -1;
      call_plugin(device_->table->free_memory, device_->handle, &free);
      return reply.set_free_bytes(
          std::min(free < 0 ? spare_memory() : free - driver_margin, account_->left()));
    }
    case Request::kCheck: {
      const auto charge = charge_for(request.check(), *account_);
      return check(request.check(), reply);
    }
    case Request::kCompile: {
      check_room(programs_.size(), "programs");
      auto made = std::make_shared<HostedProgram>(worker_, *account_, *device_, kernel_count_,
                                                  request.compile(), *reply.mutable_program());
      programs_[++last_handle_] = std::move(made);
      return reply.set_handle(last_handle_);
    }
    case Request::kDescribeMemory: {
      const Request::Config& config = request.describe_memory();
      const quern_plugin_memory memory = held(programs_, config.program())->memory(config);
      reply.mutable_memory()->set_weight_bytes(memory.weight_bytes);
      reply.mutable_memory()->set_state_bytes(memory.state_bytes);
      return reply.mutable_memory()->set_scratch_bytes(memory.scratch_bytes);
    }
    case Request::kReserveWeights: return held(programs_, request.reserve_weights())->reserve_weights();
    case Request::kLoad:
      return reply.set_needs_rows(!held(programs_, request.load().program())->load(request.load()));
    case Request::kInstantiate: {
      const Request::Config& config = request.instantiate();
      check_room(instances_.size(), "instances");
      auto made = std::make_shared<HostedInstance>(
          held(programs_, config.program()), config,
          config.lender() == 0 ? nullptr : held(instances_, config.lender()));
      instances_[++last_handle_] = std::move(made);
      return reply.set_handle(last_handle_);
    }
    case Request::kRun: return held(instances_, request.run().instance())->run(request.run(), reply);
    case Request::kFreeInstance: return drop(instances_, request.free_instance());
    case Request::kFreeProgram: return drop(programs_, request.free_program());
    default: fail(Code::unsupported, "it does not know this kind of request: install matching builds");
  }
}

}  // namespace quern::remote
