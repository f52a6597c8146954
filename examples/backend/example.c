/* A whole backend: the device "example", with one kernel. The host gives it the softmax nodes of a graph, and
 * the rest to the CPU. */
#include <quern/plugin.h>
#include <quern/quern.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void softmax(const float* in, float* out, int64_t count) {
  float highest = -INFINITY;
  double total = 0;
  for (int64_t i = 0; i < count; ++i) highest = fmaxf(highest, in[i]);
  for (int64_t i = 0; i < count; ++i) total += out[i] = expf(in[i] - highest);
  for (int64_t i = 0; i < count; ++i) out[i] = (float)(out[i] / total);
}

static int32_t list_devices(const void* backend, quern_plugin_on_device on_device, void* user,
                            quern_plugin_error* error) {
  static const quern_plugin_device_info info = {"example", "A softmax in plain C", "",
                                                QUERN_RANK_BY_NAME_ONLY};
  (void)backend, (void)error;
  on_device(user, &info);
  return QUERN_OK;
}

static size_t list_kernels(const quern_plugin_device* device, const quern_plugin_kernel** kernels) {
  static const quern_plugin_kernel table[] = {
      {"softmax", "softmax", QUERN_ROLE_KERNEL, QUERN_ROUNDS_NOTHING, NULL}};
  (void)device;
  *kernels = table;
  return sizeof table / sizeof *table;
}

/* There is nothing to choose, and the graph lives as long as the program: so the graph is the program. */
static int32_t compile(quern_plugin_device* device, const quern_plugin_graph* graph,
                       quern_plugin_on_warning on_warning, void* user, quern_plugin_program** program,
                       quern_plugin_error* error) {
  (void)device, (void)on_warning, (void)user, (void)error;
  *program = (quern_plugin_program*)graph;
  return QUERN_OK;
}

static void free_program(quern_plugin_program* program) { (void)program; }

struct quern_plugin_instance {
  const quern_plugin_graph* graph;
  float* values[]; /* of each node */
};

static int64_t elements(const quern_plugin_node* node, const int64_t* sizes) {
  int64_t count = 1;
  for (size_t axis = 0; axis < node->rank; ++axis) count *= quern_plugin_extent(node->shape[axis], sizes);
  return count;
}

static void free_instance(quern_plugin_instance* instance) {
  for (size_t id = 0; instance != NULL && id < instance->graph->node_count; ++id) free(instance->values[id]);
  free(instance);
}

/* All memory is taken here, for the largest sizes. */
static int32_t instantiate(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                           quern_plugin_instance** instance, quern_plugin_error* error) {
  const quern_plugin_graph* graph = (const quern_plugin_graph*)program;
  quern_plugin_instance* made = calloc(1, sizeof *made + graph->node_count * sizeof(float*));
  size_t ready = 0;
  if (made != NULL) made->graph = graph;
  for (; made != NULL && ready < graph->node_count; ++ready) {
    made->values[ready] = calloc((size_t)elements(&graph->nodes[ready], config->bounds) + 1, sizeof(float));
    if (made->values[ready] == NULL) break;
  }
  if (ready < graph->node_count) {
    free_instance(made);
    snprintf(error->message, sizeof error->message, "device example is out of memory: use smaller bounds");
    return QUERN_OUT_OF_MEMORY;
  }
  *instance = made;
  return QUERN_OK;
}

/* Copies in, computes and copies out, as a device with its own memory would. */
static int32_t submit(quern_plugin_instance* instance, const quern_plugin_run* run,
                      quern_plugin_error* error) {
  const quern_plugin_graph* graph = instance->graph;
  const void* const* input = run->inputs;
  (void)error;
  for (size_t id = 0; id < graph->node_count; ++id) {
    const quern_plugin_node* node = &graph->nodes[id];
    const int64_t count = elements(node, run->sizes);
    const int64_t columns = node->shape[node->rank - 1].constant;
    const float* in = strcmp(node->op, "input") == 0 ? *input++ : instance->values[node->operands[0]];
    if (count == 0) continue;
    if (node->operand_count == 0) memcpy(instance->values[id], in, (size_t)count * sizeof(float));
    for (int64_t at = 0; node->operand_count > 0 && at < count; at += columns) {
      softmax(in + at, instance->values[id] + at, columns);
    }
  }
  for (size_t index = 0; index < graph->output_count; ++index) {
    const int32_t id = graph->outputs[index];
    const int64_t count = elements(&graph->nodes[id], run->sizes);
    if (count > 0) memcpy(run->outputs[index], instance->values[id], (size_t)count * sizeof(float));
  }
  return QUERN_OK;
}

const quern_plugin* quern_plugin_entry(uint32_t host_abi_version) {
  static const quern_plugin table = {.abi_version = QUERN_PLUGIN_ABI_VERSION,
                                     .list_devices = list_devices,
                                     .list_kernels = list_kernels,
                                     .compile = compile,
                                     .free_program = free_program,
                                     .instantiate = instantiate,
                                     .free_instance = free_instance,
                                     .submit = submit};
  (void)host_abi_version;
  return &table;
}
