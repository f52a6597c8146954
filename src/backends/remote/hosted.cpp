#include "backends/remote/hosted.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/byte_size.h"
#include "base/numbers.h"
#include "base/plugin_call.h"
#include "ir/rewrite.h"
#include "ir/serialise.h"

namespace quern::remote {
namespace {

constexpr size_t most_graph_bytes = 16 << 20;
constexpr int64_t memory_for_a_graph_byte = 32;  // roughly, once it is compiled
constexpr int64_t beyond_any_memory = int64_t{1} << 60;

int64_t sum_of(int64_t a, int64_t b) {
  return std::min(a + std::min(b, beyond_any_memory), beyond_any_memory);
}

void require(bool holds, std::string_view rule) {
  if (!holds) fail(Code::invalid_argument, "the request breaks a rule: {}", rule);
}

ir::Graph verified(const std::string& bytes) {
  if (bytes.size() > most_graph_bytes)
    fail(Code::unsupported, "a graph has {} bytes, and the limit is {}", bytes.size(), most_graph_bytes);
  return ir::deserialise({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
}

void require_compilable(const ir::Graph& graph) {
  std::set<ir::Id> ends(graph.inputs().begin(), graph.inputs().end());
  for (const ir::Id id : graph.outputs())
    require(ends.insert(id).second, "outputs differ from each other and from the inputs");
  require(std::ranges::count(needed_nodes(graph), false) == 0, "every node is needed");
}

int64_t memory_for(const Request::Graph& message) {
  return memory_for_a_graph_byte * std::ssize(message.bytes());
}

ir::Sizes sizes_of(const google::protobuf::RepeatedField<int64_t>& field) {
  return {field.data(), static_cast<size_t>(field.size())};
}

}  // namespace

ReceivedGraph::ReceivedGraph(const Request::Graph& message, size_t kernel_count)
    : graph(verified(message.bytes())),
      switched_off(message.switched_off().begin(), message.switched_off().end()),
      view(graph, switched_off) {
  require(switched_off.size() == kernel_count, "each kernel has one switch");
}

std::shared_ptr<void> charge_for(const Request::Graph& message, Worker::Account& account) {
  return account.charge(memory_for(message), "a graph");
}

HostedProgram::HostedProgram(Worker& worker, Worker::Account& account, const OfferedDevice& device,
                             size_t kernel_count, const Request::Graph& message, Reply::Program& facts)
    : worker_(worker),
      account_(account),
      table_(*device.table),
      graph_bytes_(memory_for(message)),
      graph_charge_(charge_for(message, account)),
      received_(message, kernel_count),
      handle_(nullptr, table_.free_program) {
  require_compilable(received_.graph);
  int64_t free = -1;
  call_plugin(table_.free_memory, device.handle, &free);
  works_in_host_memory_ = free < 0;
  const quern_plugin_on_warning note = [](void* user, const char* warning) {
    static_cast<Reply::Program*>(user)->add_warnings(warning);
  };
  quern_plugin_program* compiled = nullptr;
  call_plugin(table_.compile, device.handle, received_.view.view(), note, &facts, &compiled);
  handle_.reset(compiled);
  describe(facts);
}

void HostedProgram::describe(Reply::Program& facts) {
  const quern_plugin_on_step note = [](void* user, const quern_plugin_step* step) {
    Reply::Step& listed = *static_cast<Reply::Program*>(user)->add_steps();
    listed.set_node(step->node);
    listed.mutable_kernels()->Assign(step->kernels, step->kernels + step->kernel_count);
  };
  table_.list_steps(handle_.get(), note, &facts);
  for (const ir::Id id : received_.graph.weights()) {
    const ir::Node& node = received_.graph[id];
    quern_plugin_weight_info info = {};
    call_plugin(table_.describe_weight, handle_.get(), weights_.size(), &info);
    const int64_t rows = node.type.rows({});
    const int64_t row_bytes = node.as<ir::Weight>()->format->bytes_for(node.type.columns());
    weights_.push_back({rows, row_bytes, info.row_step, rows, {}, copied_bytes_});
    const int64_t copied = info.row_step == 0 ? round_up(rows * row_bytes, 64) : 0;
    copied_bytes_ = sum_of(copied_bytes_, copied);
    packed_bytes_ = sum_of(packed_bytes_, info.bytes);
    Reply::Weight& weight = *facts.add_weights();
    weight.set_layout(info.layout);
    weight.set_row_step(std::max<int64_t>(info.row_step, 1));
    weight.set_bytes(info.bytes + copied);
  }
  is_reserved_ = weights_.empty();
  if (is_reserved_) call_plugin(table_.reserve_weights, handle_.get());
}

quern_plugin_instance_config HostedProgram::checked(const Request::Config& config) const {
  check_bounds(received_.graph, sizes_of(config.bounds()));
  constexpr uint32_t known = QUERN_INSTANCE_PROFILE | QUERN_INSTANCE_GUARDED | QUERN_INSTANCE_BORROWS;
  require((config.flags() & ~known) == 0, "an instance's flags are known ones");
  return {config.bounds().data(), worker_.settings.threads, config.flags()};
}

quern_plugin_memory HostedProgram::memory(const Request::Config& config) const {
  const quern_plugin_instance_config valid = checked(config);
  quern_plugin_memory memory = {};
  call_plugin(table_.describe_memory, handle_.get(), &valid, &memory);
  memory.weight_bytes = sum_of(sum_of(memory.weight_bytes, copied_bytes_), graph_bytes_);
  // They are not scratch memory, since no other instance can borrow them.
  for (const ir::Id id : received_.graph.outputs())
    memory.state_bytes = sum_of(memory.state_bytes, output_bytes(id, config));
  return memory;
}

int64_t HostedProgram::output_bytes(ir::Id output, const Request::Config& config) const {
  return 4 * received_.graph[output].type.elements(sizes_of(config.bounds()));
}

void HostedProgram::reserve_weights() {
  require(!is_reserved_, "weights are reserved once");
  weight_charge_ = account_.charge(sum_of(packed_bytes_, copied_bytes_), "the weights");
  copies_ = PageBuffer(copied_bytes_, "weights: add a worker");
  call_plugin(table_.reserve_weights, handle_.get());
  is_reserved_ = true;
}

HostedProgram::Weight& HostedProgram::weight_for(const Request::Load& request) {
  require(is_reserved_ && request.weight() < weights_.size(), "rows belong to a weight that is reserved");
  Weight& weight = weights_[request.weight()];
  const int64_t first = request.first_row();
  const int64_t count = request.row_count();
  const int64_t step = std::max<int64_t>(weight.row_step, 1);
  require(first >= 0 && count > 0 && count <= weight.rows - first && first % step == 0 &&
              (count % step == 0 || first + count == weight.rows) &&
              count <= most_message_bytes / weight.row_bytes,
          "rows lie in their weight, in whole steps");
  const auto after = weight.loaded.lower_bound(first + count);
  require(after == weight.loaded.begin() || std::prev(after)->second <= first, "each row is loaded once");
  return weight;
}

bool HostedProgram::load(const Request::Load& request) {
  Weight& weight = weight_for(request);
  const int64_t first = request.first_row();
  const int64_t count = request.row_count();
  const bool uses_cache = worker_.cache && !request.sha256().empty();
  require(!uses_cache || request.sha256().size() == 32, "a checksum has 32 bytes");
  std::optional<std::string> cached;
  if (request.rows().empty()) {
    if (uses_cache) cached = worker_.cache->find(request.sha256(), count * weight.row_bytes);
    if (!cached) return false;
  }
  const std::string& rows = cached ? *cached : request.rows();
  require(std::ssize(rows) == count * weight.row_bytes, "rows have their format's size");
  if (uses_cache && !cached) {
    require(sha256(rows) == request.sha256(), "rows match their checksum");
    worker_.keep(request.sha256(), rows, account_);
  }
  const auto* data = reinterpret_cast<const uint8_t*>(rows.data());
  if (weight.row_step > 0) {
    call_plugin(table_.load_weight, handle_.get(), request.weight(), first, count, data);
  } else {
    uint8_t* copy = copies_.data() + weight.copy_offset;
    std::memcpy(copy + first * weight.row_bytes, data, rows.size());
    if (count == weight.rows_left)
      call_plugin(table_.load_weight, handle_.get(), request.weight(), 0, weight.rows, copy);
  }
  weight.loaded[first] = first + count;
  weight.rows_left -= count;
  return true;
}

HostedInstance::HostedInstance(std::shared_ptr<const HostedProgram> program, const Request::Config& config,
                               std::shared_ptr<const HostedInstance> lender)
    : program_(std::move(program)),
      lender_(std::move(lender)),
      check_(program_->received_.graph, sizes_of(config.bounds())),
      is_profiled_((config.flags() & QUERN_INSTANCE_PROFILE) != 0),
      handle_(nullptr, program_->table_.free_instance) {
  const auto is_whole = [](const HostedProgram::Weight& weight) { return weight.rows_left == 0; };
  require(program_->is_reserved_ && std::ranges::all_of(program_->weights_, is_whole),
          "an instance follows all of its program's weights");
  quern_plugin_instance_config valid = program_->checked(config);
  Request::Config alone = config;
  alone.set_flags(config.flags() & ~QUERN_INSTANCE_BORROWS);
  const int64_t needed_scratch = program_->memory(alone).scratch_bytes;
  if ((valid.flags & QUERN_INSTANCE_BORROWS) != 0) {
    require(lender_ && !lender_->lender_, "a lender is an instance that borrows nothing");
    valid.lender = lender_->handle_.get();
    if (lender_->scratch_bytes_ < needed_scratch) valid.flags = alone.flags();
  }
  const quern_plugin_memory memory = program_->memory(valid.flags == config.flags() ? config : alone);
  scratch_bytes_ = memory.scratch_bytes;

  charge_ = program_->account_.charge(sum_of(memory.state_bytes, memory.scratch_bytes),
                                      "the cache and working memory");
  for (const ir::Id id : program_->received_.graph.outputs())
    unwanted_.emplace_back(program_->works_in_host_memory_ ? program_->output_bytes(id, config) : 0,
                           "an output: use a smaller batch");

  quern_plugin_instance* made = nullptr;
  call_plugin(program_->table_.instantiate, program_->handle_.get(), &valid, &made);
  handle_.reset(made);
}

void HostedInstance::run(const Request::Run& request, Reply& reply) {
  const ir::Graph& graph = program_->received_.graph;
  const ir::Sizes sizes = sizes_of(request.sizes());
  require(sizes.size() == graph.symbols().size() && request.inputs_size() == std::ssize(graph.inputs()) &&
              request.wanted_size() == std::ssize(graph.outputs()),
          "a run gives each size, input and output");
  check_.check_sizes(sizes);
  std::vector<const void*> inputs;
  for (const std::string& input : request.inputs()) {
    require(std::ssize(input) == 4 * graph[graph.inputs()[inputs.size()]].type.elements(sizes),
            "an input has its shape's size");
    inputs.push_back(input.data());
  }
  check_(sizes, inputs);

  std::vector<void*> outputs;
  int64_t room = most_message_bytes - (1 << 20);
  for (const bool is_wanted : request.wanted()) {
    const int64_t bytes = is_wanted ? 4 * graph[graph.outputs()[outputs.size()]].type.elements(sizes) : 0;
    room -= bytes;
    if (room < 0)
      fail(Code::unsupported, "a step's outputs pass {}: use a smaller batch", byte_size(most_message_bytes));
    std::string& output = *reply.add_outputs();
    output.resize(bytes);
    outputs.push_back(is_wanted ? static_cast<void*>(output.data()) : unwanted_[outputs.size()].data());
  }
  const quern_plugin& table = program_->table_;
  const quern_plugin_run arguments = {sizes.data(), inputs.data(), outputs.data()};
  call_plugin(table.submit, handle_.get(), &arguments);
  for (int32_t done = 0; table.poll != nullptr && done == 0;)
    call_plugin(table.poll, handle_.get(), 1, &done);

  const quern_plugin_event* events = nullptr;
  const size_t count = is_profiled_ ? table.read_profile(handle_.get(), &events) : 0;
  for (const quern_plugin_event& event : std::span(events, count)) {
    Reply::Event& copy = *reply.add_events();
    copy.set_step(event.step), copy.set_kernel(event.kernel), copy.set_track(event.track);
    copy.set_begin(event.begin), copy.set_end(event.end);
  }
}

}  // namespace quern::remote
