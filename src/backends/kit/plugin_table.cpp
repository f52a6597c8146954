// The plugin's side of the ABI: checks what arrives, and turns exceptions into status codes.
#include <atomic>

#include "backends/kit/backend.h"
#include "backends/kit/guarded.h"
#include "base/resources.h"
#include "ir/run_check.h"
#include "ir/serialise.h"

struct quern_plugin_device {
  std::unique_ptr<quern::kit::Device> device;
};

struct quern_plugin_program {
  explicit quern_plugin_program(quern::ir::Graph received) : graph(std::move(received)) {}

  quern::ir::Graph graph;
  std::unique_ptr<quern::kit::Program> program;
  bool reserved = false;
  std::atomic<int64_t> rows_to_load = 0;
};

struct quern_plugin_instance {
  const quern::ir::Graph& graph;
  quern::ir::RunCheck check;
  std::unique_ptr<quern::kit::Instance> instance;
};

namespace quern::kit {
namespace {

void list_devices(const void* backend, quern_plugin_on_device on_device, void* user) {
  for (const DeviceEntry& entry : static_cast<const Backend*>(backend)->devices()) {
    const quern_plugin_device_info info = {entry.name.c_str(), entry.description.c_str(),
                                           entry.variant.c_str(), entry.rank};
    on_device(user, &info);
  }
}

void open_device(const void* backend, uint32_t index, const quern_plugin_option* options, size_t option_count,
                 quern_plugin_device** device) {
  const std::vector<DeviceEntry> entries = static_cast<const Backend*>(backend)->devices();
  if (index >= entries.size()) fail(Code::not_found, "this plugin has no device {}", index);
  Options named;
  for (const quern_plugin_option& option : std::span(options, option_count)) named[option.key] = option.value;
  *device = new quern_plugin_device{entries[index].open(named)};
}

size_t list_kernels(const quern_plugin_device* device, const quern_plugin_kernel** kernels) {
  *kernels = device->device->kernels().rows().data();
  return device->device->kernels().rows().size();
}

void free_memory(const quern_plugin_device* device, int64_t* bytes) {
  *bytes = device->device->free_memory().value_or(-1);
}

void check(quern_plugin_device* device, const quern_plugin_graph* given, quern_plugin_on_refusal on_refusal,
           void* user) {
  const ir::Graph graph = ir::deserialise({given->bytes, given->byte_count});
  const Switches switches(device->device->kernels(), given->switched_off);
  for (ir::Id id = 0; id < graph.size(); ++id) {
    const std::string reason = device->device->refusal(graph, id, switches);
    if (!reason.empty()) on_refusal(user, id, reason.c_str());
  }
}

void compile(quern_plugin_device* device, const quern_plugin_graph* given, quern_plugin_on_warning on_warning,
             void* user, quern_plugin_program** program) {
  auto made = std::make_unique<quern_plugin_program>(ir::deserialise({given->bytes, given->byte_count}));
  const Switches switches(device->device->kernels(), given->switched_off);
  for (const ir::Id id : made->graph.weights()) made->rows_to_load += made->graph[id].type.rows({});
  for (ir::Id id = 0; id < made->graph.size(); ++id) {
    const std::string reason = device->device->refusal(made->graph, id, switches);
    if (!reason.empty()) fail(Code::unsupported, "cannot compile {}: {}", describe(made->graph, id), reason);
  }
  const Reporter reporter{[&](std::string_view message) { on_warning(user, std::string(message).c_str()); }};
  made->program = device->device->compile(made->graph, switches, reporter);
  *program = made.release();
}

void list_steps(const quern_plugin_program* program, quern_plugin_on_step on_step, void* user) {
  for (const StepInfo& info : program->program->steps()) {
    const quern_plugin_step step = {info.node, info.kernels.size(), info.kernels.data()};
    on_step(user, &step);
  }
}

void describe_weight(const quern_plugin_program* program, size_t weight, quern_plugin_weight_info* info) {
  if (weight >= program->graph.weights().size())
    fail(Code::invalid_argument, "there is no weight {}", weight);
  *info = program->program->describe_weight(weight);
}

InstanceConfig checked(const quern_plugin_program* program, const quern_plugin_instance_config* config) {
  const ir::Sizes bounds(config->bounds, program->graph.symbols().size());
  check_bounds(program->graph, bounds);
  const auto has = [&](uint32_t flag) { return (config->flags & flag) != 0; };
  const bool borrows = has(QUERN_INSTANCE_BORROWS) && !has(QUERN_INSTANCE_GUARDED);
  return {bounds,
          resolve_thread_count(config->threads),
          has(QUERN_INSTANCE_PROFILE),
          has(QUERN_INSTANCE_GUARDED),
          borrows,
          borrows && config->lender != nullptr ? config->lender->instance.get() : nullptr};
}

void describe_memory(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                     quern_plugin_memory* memory) {
  *memory = program->program->describe_memory(checked(program, config));
}

void reserve_weights(quern_plugin_program* program) {
  if (!program->reserved) program->program->reserve_weights();
  program->reserved = true;
}

void load_weight(quern_plugin_program* program, size_t weight, int64_t first_row, int64_t row_count,
                 const uint8_t* rows) {
  quern_plugin_weight_info info;
  describe_weight(program, weight, &info);
  const ir::Id id = program->graph.weights()[weight];
  const int64_t all_rows = program->graph[id].type.rows({});
  const int64_t step = info.row_step == 0 ? all_rows : info.row_step;
  if (!program->reserved || first_row < 0 || first_row % step != 0 || row_count < 1 ||
      row_count > all_rows - first_row || (row_count % step != 0 && first_row + row_count != all_rows)) {
    fail(Code::invalid_argument,
         "cannot load {} rows from row {} of {}: reserve first, and go in steps of {}", row_count, first_row,
         describe(program->graph, id), step);
  }
  program->program->load_weight(weight, first_row, row_count, rows);
  program->rows_to_load -= row_count;
}

void instantiate(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                 quern_plugin_instance** instance) {
  if (!program->reserved || program->rows_to_load != 0) {
    fail(Code::invalid_argument, "a program needs each of its weights, once, before it has instances");
  }
  const InstanceConfig valid = checked(program, config);
  *instance = new quern_plugin_instance{program->graph, ir::RunCheck(program->graph, valid.bounds),
                                        program->program->instantiate(valid)};
}

void submit(quern_plugin_instance* instance, const quern_plugin_run* arguments) {
  const ir::Graph& graph = instance->graph;
  const Run run = {{arguments->sizes, graph.symbols().size()},
                   {arguments->inputs, graph.inputs().size()},
                   {arguments->outputs, graph.outputs().size()}};
  instance->check(run.sizes, run.inputs);
  instance->instance->submit(run);
}

void poll(quern_plugin_instance* instance, int32_t wait, int32_t* done) {
  *done = instance->instance->poll(wait != 0) ? 1 : 0;
}

size_t read_profile(quern_plugin_instance* instance, const quern_plugin_event** events) {
  const std::span<const quern_plugin_event> all = instance->instance->events();
  *events = all.data();
  return all.size();
}

}  // namespace

quern_plugin plugin_table(const Backend& backend) {
  return {.abi_version = QUERN_PLUGIN_ABI_VERSION,
          .backend = &backend,
          .list_devices = Guarded<list_devices>::call,
          .list_kernels = list_kernels,
          .compile = Guarded<compile>::call,
          .free_program = [](quern_plugin_program* program) { delete program; },
          .instantiate = Guarded<instantiate>::call,
          .free_instance = [](quern_plugin_instance* instance) { delete instance; },
          .submit = Guarded<submit>::call,
          .open_device = Guarded<open_device>::call,
          .close_device = [](quern_plugin_device* device) { delete device; },
          .check = Guarded<check>::call,
          .list_steps = list_steps,
          .describe_memory = Guarded<describe_memory>::call,
          .describe_weight = Guarded<describe_weight>::call,
          .reserve_weights = Guarded<reserve_weights>::call,
          .load_weight = Guarded<load_weight>::call,
          .poll = Guarded<poll>::call,
          .read_profile = read_profile,
          .free_memory = Guarded<free_memory>::call};
}

}  // namespace quern::kit
