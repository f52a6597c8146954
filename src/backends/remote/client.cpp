// Forwards the plugin's entries to a worker, and believes no size that comes back.
#include "backends/remote/client.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <span>

#include "backends/kit/guarded.h"
#include "base/byte_size.h"
#include "base/plugin_call.h"
#include "base/printable.h"
#include "quant/format.h"

namespace quern::remote {
namespace {

class RemoteDevice {
 public:
  RemoteDevice(std::string_view given, std::unique_ptr<Link> link, uint32_t index)
      : name(given), link_(std::move(link)) {
    Request request;
    request.mutable_open()->set_version(protocol_version);
    request.mutable_open()->set_device(index);
    facts = ask(request).device();
    for (const Reply::Kernel& row : facts.kernels()) {
      kernels.push_back({row.name().c_str(), row.op().c_str(), row.role(), row.rounds(),
                         row.unavailable().empty() ? nullptr : row.unavailable().c_str()});
      expect(row.rounds() >= 0 && row.rounds() <= QUERN_ROUNDS_INPUT_TO_INT8 && row.role() >= 0 &&
             row.role() <= QUERN_ROLE_LAYOUT);
    }
  }

  Reply ask(const Request& request) const {
    if (const size_t bytes = request.ByteSizeLong(); bytes > most_message_bytes) {
      fail(Code::unsupported, "a message of {} is more than {} takes: use a smaller batch",
           byte_size(static_cast<double>(bytes)), name);
    }
    const std::lock_guard lock(mutex_);
    Reply reply;
    try {
      if (loss_.empty()) reply = link_->exchange(request);
    } catch (const std::exception& error) {
      loss_ =
          fmt::format("{} the worker {}: {}", request.has_open() ? "cannot use" : "lost", name, error.what());
    }
    if (!loss_.empty()) throw Error(Code::network, loss_);
    if (reply.status() != 0) fail(code_of(reply.status()), "the worker {} says: {}", name, reply.error());
    return reply;
  }

  // A worker that is lost has freed it already.
  void release(void (Request::*which)(uint64_t), uint64_t handle) const noexcept try {
    Request request;
    (request.*which)(handle);
    ask(request);
  } catch (...) {
    return;
  }

  void expect(bool holds) const {
    if (!holds)
      fail(Code::device, "the worker {} gave a reply that makes no sense: use matching builds", name);
  }

  const std::string name;
  Reply::Device facts;
  std::vector<quern_plugin_kernel> kernels;

 private:
  std::unique_ptr<Link> link_;
  mutable std::mutex mutex_;
  mutable std::string loss_;
};

struct RemoteProgram {
  const RemoteDevice& device;
  const quern_plugin_graph& graph;
  uint64_t handle;
  Reply::Program facts;
  std::vector<int32_t> inputs, weights;  // nodes
};

struct RemoteInstance {
  const RemoteProgram& program;
  uint64_t handle;
  std::vector<quern_plugin_event> events;
};

const RemoteDevice& own(const quern_plugin_device* device) {
  return *reinterpret_cast<const RemoteDevice*>(device);
}
const RemoteProgram& own(const quern_plugin_program* program) {
  return *reinterpret_cast<const RemoteProgram*>(program);
}
RemoteInstance& own(quern_plugin_instance* instance) { return *reinterpret_cast<RemoteInstance*>(instance); }

void write_graph(const RemoteDevice& device, const quern_plugin_graph& graph, Request::Graph& message) {
  message.set_bytes(graph.bytes, graph.byte_count);
  message.set_switched_off(graph.switched_off, device.kernels.size());
}

void write_config(const RemoteProgram& program, const quern_plugin_instance_config& config,
                  Request::Config& message) {
  message.set_program(program.handle);
  message.mutable_bounds()->Assign(config.bounds, config.bounds + program.graph.symbol_count);
  message.set_flags(config.flags);
  if ((config.flags & QUERN_INSTANCE_BORROWS) != 0 && config.lender != nullptr)
    message.set_lender(own(config.lender).handle);
}

size_t dense_bytes(const quern_plugin_node& node, const int64_t* sizes) {
  int64_t bytes = 4;
  for (const quern_plugin_dim& dim : std::span(node.shape, node.rank))
    bytes *= quern_plugin_extent(dim, sizes);
  return bytes;
}

void list_devices(const void* /*backend*/, quern_plugin_on_device /*on_device*/, void* /*user*/) {
  fail(Code::not_found, "its devices are reached by name");
}

size_t list_kernels(const quern_plugin_device* device, const quern_plugin_kernel** kernels) {
  *kernels = own(device).kernels.data();
  return own(device).kernels.size();
}

void free_memory(const quern_plugin_device* device, int64_t* bytes) {
  Request request;
  request.set_free_memory(true);
  *bytes = std::max<int64_t>(own(device).ask(request).free_bytes(), 0);
}

void check(quern_plugin_device* device, const quern_plugin_graph* graph, quern_plugin_on_refusal on_refusal,
           void* user) {
  Request request;
  write_graph(own(device), *graph, *request.mutable_check());
  const Reply reply = own(device).ask(request);
  for (const Reply::Refusal& refusal : reply.refusals())
    on_refusal(user, refusal.node(), refusal.reason().c_str());
}

void compile(quern_plugin_device* device, const quern_plugin_graph* graph, quern_plugin_on_warning on_warning,
             void* user, quern_plugin_program** program) {
  Request request;
  write_graph(own(device), *graph, *request.mutable_compile());
  const Reply reply = own(device).ask(request);
  auto made =
      std::make_unique<RemoteProgram>(RemoteProgram{own(device), *graph, reply.handle(), reply.program()});
  for (int32_t id = 0; const quern_plugin_node& node : std::span(graph->nodes, graph->node_count)) {
    if (std::string_view(node.op) == "input") made->inputs.push_back(id);
    if (node.format != nullptr) made->weights.push_back(id);
    ++id;
  }
  own(device).expect(made->facts.weights_size() == std::ssize(made->weights));
  for (const std::string& warning : made->facts.warnings()) on_warning(user, warning.c_str());
  *program = reinterpret_cast<quern_plugin_program*>(made.release());
}

void free_program(quern_plugin_program* program) {
  own(program).device.release(&Request::set_free_program, own(program).handle);
  delete &own(program);
}

void list_steps(const quern_plugin_program* program, quern_plugin_on_step on_step, void* user) {
  for (const Reply::Step& listed : own(program).facts.steps()) {
    const quern_plugin_step step = {listed.node(), static_cast<size_t>(listed.kernels_size()),
                                    listed.kernels().data()};
    on_step(user, &step);
  }
}

void describe_weight(const quern_plugin_program* program, size_t weight, quern_plugin_weight_info* info) {
  const Reply::Weight& facts = own(program).facts.weights(static_cast<int>(weight));
  own(program).device.expect(facts.row_step() > 0 && facts.row_step() <= INT32_MAX);
  *info = {facts.layout().c_str(), facts.row_step(), facts.bytes()};
}

void describe_memory(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                     quern_plugin_memory* memory) {
  Request request;
  write_config(own(program), *config, *request.mutable_describe_memory());
  const Reply::Memory facts = own(program).device.ask(request).memory();
  *memory = {facts.weight_bytes(), facts.state_bytes(), facts.scratch_bytes()};
}

void reserve_weights(quern_plugin_program* program) {
  Request request;
  request.set_reserve_weights(own(program).handle);
  if (!own(program).weights.empty()) own(program).device.ask(request);
}

void load_weight(quern_plugin_program* program, size_t weight, int64_t first_row, int64_t row_count,
                 const uint8_t* rows) {
  const RemoteProgram& target = own(program);
  const quern_plugin_node& node = target.graph.nodes[target.weights[weight]];
  const Format* format = *std::ranges::find(format::all, node.format, &Format::name);
  const int64_t row_bytes = format->bytes_for(node.shape[node.rank - 1].constant);
  const std::string_view bytes(reinterpret_cast<const char*>(rows), row_count * row_bytes);
  Request request;
  Request::Load& load = *request.mutable_load();
  load.set_program(target.handle);
  load.set_weight(weight);
  load.set_first_row(first_row);
  load.set_row_count(row_count);
  if (target.device.facts.has_cache()) {
    load.set_sha256(sha256(bytes));
    if (!target.device.ask(request).needs_rows()) return;
  }
  load.set_rows(bytes.data(), bytes.size());
  target.device.ask(request);
}

void instantiate(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                 quern_plugin_instance** instance) {
  Request request;
  write_config(own(program), *config, *request.mutable_instantiate());
  const uint64_t handle = own(program).device.ask(request).handle();
  *instance = reinterpret_cast<quern_plugin_instance*>(new RemoteInstance{own(program), handle});
}

void free_instance(quern_plugin_instance* instance) {
  own(instance).program.device.release(&Request::set_free_instance, own(instance).handle);
  delete &own(instance);
}

void submit(quern_plugin_instance* instance, const quern_plugin_run* run) {
  const RemoteProgram& program = own(instance).program;
  const quern_plugin_graph& graph = program.graph;
  Request request;
  Request::Run& message = *request.mutable_run();
  message.set_instance(own(instance).handle);
  message.mutable_sizes()->Assign(run->sizes, run->sizes + graph.symbol_count);
  for (size_t index = 0; index < program.inputs.size(); ++index)
    message.add_inputs(run->inputs[index], dense_bytes(graph.nodes[program.inputs[index]], run->sizes));
  for (void* output : std::span(run->outputs, graph.output_count)) message.add_wanted(output != nullptr);

  const Reply reply = program.device.ask(request);
  program.device.expect(reply.outputs_size() == message.wanted_size());
  for (int index = 0; index < reply.outputs_size(); ++index) {
    if (!message.wanted(index)) continue;
    program.device.expect(reply.outputs(index).size() ==
                          dense_bytes(graph.nodes[graph.outputs[index]], run->sizes));
    std::ranges::copy(reply.outputs(index), static_cast<char*>(run->outputs[index]));
  }
  own(instance).events.clear();
  for (const Reply::Event& event : reply.events())
    own(instance).events.push_back({event.step(), event.kernel(), event.track(), event.begin(), event.end()});
}

size_t read_profile(quern_plugin_instance* instance, const quern_plugin_event** events) {
  *events = own(instance).events.data();
  return own(instance).events.size();
}

}  // namespace

Connected open_remote(std::string_view name,
                      const std::function<std::unique_ptr<Link>(const std::string&)>& make_link) {
  const size_t colon = std::min(name.find(':'), name.size() - 1);
  const size_t slash = std::min(name.find('/', colon), name.size());
  uint32_t index = 0;
  if (slash < name.size()) {
    const auto [end, error] = std::from_chars(&name[slash] + 1, name.data() + name.size(), index);
    if (error != std::errc() || end != name.data() + name.size())
      fail(Code::invalid_argument, "in the device {}, a number must follow the slash", printable(name));
  }
  auto* device =
      new RemoteDevice(name, make_link(std::string(name.substr(colon + 1, slash - colon - 1))), index);
  // A worker holds its share of a model in memory of its own, as a GPU does.
  return {reinterpret_cast<quern_plugin_device*>(device),
          {device->name.c_str(), device->facts.description().c_str(), device->facts.variant().c_str(),
           QUERN_RANK_GPU},
          device->facts.offered()};
}

}  // namespace quern::remote

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  using namespace quern::remote;
  using quern::kit::Guarded;
  static const quern_plugin table = {.abi_version = QUERN_PLUGIN_ABI_VERSION,
                                     .list_devices = Guarded<list_devices>::call,
                                     .list_kernels = list_kernels,
                                     .compile = Guarded<compile>::call,
                                     .free_program = free_program,
                                     .instantiate = Guarded<instantiate>::call,
                                     .free_instance = free_instance,
                                     .submit = Guarded<submit>::call,
                                     .close_device = [](quern_plugin_device* device) { delete &own(device); },
                                     .check = Guarded<check>::call,
                                     .list_steps = list_steps,
                                     .describe_memory = Guarded<describe_memory>::call,
                                     .describe_weight = Guarded<describe_weight>::call,
                                     .reserve_weights = Guarded<reserve_weights>::call,
                                     .load_weight = Guarded<load_weight>::call,
                                     .read_profile = read_profile,
                                     .free_memory = Guarded<free_memory>::call};
  return &table;
}
