/* What a backend exports: one function that returns a table. A backend is a library named quern-NAME, and
 * needs nothing of quern but this header. docs/extending.md walks through one.
 *
 * An entry that takes an error returns 0, or a quern_status after writing the message. No exception crosses.
 * A device outlives its programs, and a program its instances. A device and a program may be used from
 * several threads at once, and an instance from one at a time. Weights, inputs, outputs and symbols are
 * numbered in the order in which the graph holds them. The host checks sizes and indices before each run. */
#ifndef QUERN_PLUGIN_H
#define QUERN_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QUERN_PLUGIN_ABI_VERSION 2
#define QUERN_PLUGIN_ENTRY_NAME "quern_plugin_entry"

/* A backend defines these three. */
typedef struct quern_plugin_device quern_plugin_device;
typedef struct quern_plugin_program quern_plugin_program;
typedef struct quern_plugin_instance quern_plugin_instance;

typedef struct quern_plugin_error {
  char message[2048];
} quern_plugin_error;

/* Devices and their kernels */

/* When the user names no device, the highest rank is picked, but never rank 0. */
enum { QUERN_RANK_BY_NAME_ONLY = 0, QUERN_RANK_CPU = 10, QUERN_RANK_GPU = 20 };

typedef struct quern_plugin_device_info {
  const char* name;
  const char* description;
  const char* variant;
  int32_t rank;
} quern_plugin_device_info;

/* A plugin ignores the keys that it does not know. */
typedef struct quern_plugin_option {
  const char* key;
  const char* value;
} quern_plugin_option;

/* What a kernel rounds its operands to, which decides how tightly it is checked. Sums are always F32. */
enum {
  QUERN_ROUNDS_NOTHING = 0,
  QUERN_ROUNDS_CACHE_TO_F16 = 1, /* keys and values */
  QUERN_ROUNDS_TO_F16 = 2,
  QUERN_ROUNDS_INPUT_TO_INT8 = 3 /* in blocks of 32, each with its own scale */
};

enum { QUERN_ROLE_KERNEL = 0, QUERN_ROLE_FUSION = 1, QUERN_ROLE_LAYOUT = 2 };

/* A row of a device's kernel table: something that the user can switch off, and that `quern check` must see
 * run. */
typedef struct quern_plugin_kernel {
  const char* name; /* dots divide it: switching off "a" switches off "a.b" */
  const char* op;   /* that it serves, such as "softmax", "unary" or "unary.silu" */
  int32_t role;
  int32_t rounds;
  const char* unavailable; /* NULL, or why this device never uses it */
} quern_plugin_kernel;

/* Graphs. docs/ops.md lists each op's operands and attributes. These never change, and neither does what they
 * mean: an op that needs others gets a new name. So decline any op or function that you do not know. */

#define QUERN_PLUGIN_PAGE_TOKENS 64 /* in a page of a kv_cache */

/* Without a symbol, `constant`. With one, (its size + shift) / divisor x multiplier + constant. */
typedef struct quern_plugin_dim {
  int64_t symbol; /* or -1 */
  int64_t shift, divisor, multiplier, constant;
} quern_plugin_dim;

static inline int64_t quern_plugin_extent(quern_plugin_dim dim, const int64_t* sizes) {
  return dim.constant + (dim.symbol < 0 ? 0 : (sizes[dim.symbol] + dim.shift) / dim.divisor * dim.multiplier);
}

enum {
  QUERN_KIND_FLOATS = 0,
  QUERN_KIND_INDICES = 1,
  QUERN_KIND_WEIGHT = 2,
  QUERN_KIND_KV_CACHE = 3,
  QUERN_KIND_STATE = 4
};

typedef struct quern_plugin_node {
  const char* op;     /* with its function, if it has one: "unary.silu" */
  const char* format; /* of a weight, such as "Q4_K"; otherwise NULL */
  int32_t kind;
  size_t rank;
  const quern_plugin_dim* shape; /* outermost first; only that axis can have a symbol */
  size_t operand_count;
  const int32_t* operands; /* earlier nodes */
  size_t attribute_count;
  const double* attributes;
} quern_plugin_node;

/* Valid during `check`, and from `compile` for as long as the program. When it is compiled, its outputs
 * differ from each other and from its inputs, and every node is needed. */
typedef struct quern_plugin_graph {
  size_t node_count;
  const quern_plugin_node* nodes;
  size_t output_count;
  const int32_t* outputs;
  size_t symbol_count;
  const uint8_t* switched_off; /* for each row of the kernel table: not 0 if it must not be used */
  size_t byte_count;
  const uint8_t* bytes; /* the same graph without pointers, in a format that is quern's own */
} quern_plugin_graph;

/* Programs and instances */

typedef struct quern_plugin_step {
  int32_t node; /* whose value it makes or helps to make; of fused nodes, the last */
  size_t kernel_count;
  const int32_t* kernels; /* the rows that it may use: kernels, fusions and layouts */
} quern_plugin_step;

typedef struct quern_plugin_weight_info {
  const char* layout; /* a name for people; it lives as long as the program */
  /* load_weight takes ranges that start at a multiple of this. If it is 0, load_weight takes the whole weight
   * at once and keeps the pointer, which stays valid as long as the program. */
  int64_t row_step;
  int64_t bytes; /* that the backend holds for it */
} quern_plugin_weight_info;

enum {
  QUERN_INSTANCE_PROFILE = 1, /* read_profile will follow each run */
  /* Fill state and scratch memory with NaN, put guard bytes after each buffer, and fail a run that changes
     one. */
  QUERN_INSTANCE_GUARDED = 2,
  /* The instance may use the scratch memory and threads of `lender`. A backend that does so leaves that
     memory out in describe_memory, where `lender` is NULL. */
  QUERN_INSTANCE_BORROWS = 4
};

typedef struct quern_plugin_instance_config {
  const int64_t* bounds; /* the largest size of each symbol */
  int32_t threads;
  uint32_t flags;
  /* Read it only with QUERN_INSTANCE_BORROWS. It is on the same device, has as many threads and no less
   * scratch memory, never runs at the same time, and lives until this one's last run is done. */
  quern_plugin_instance* lender;
} quern_plugin_instance_config;

typedef struct quern_plugin_memory {
  int64_t weight_bytes;
  int64_t state_bytes;
  int64_t scratch_bytes;
} quern_plugin_memory;

typedef struct quern_plugin_run {
  const int64_t* sizes;      /* of each symbol; any may be 0 */
  const void* const* inputs; /* dense float or int32_t arrays, valid until the run is done */
  /* An empty array may be NULL. Only for a device with its own memory, so may an output that is not wanted.
   */
  void* const* outputs;
} quern_plugin_run;

/* A stretch of work on one thread or queue, in nanoseconds from the start of its run. */
typedef struct quern_plugin_event {
  int32_t step;
  int32_t kernel;
  int32_t track;
  int64_t begin, end;
} quern_plugin_event;

typedef void (*quern_plugin_on_device)(void* user, const quern_plugin_device_info* device);
typedef void (*quern_plugin_on_refusal)(void* user, int32_t node, const char* reason);
/* A warning that a kernel "failed its self-test" fails `quern check`. */
typedef void (*quern_plugin_on_warning)(void* user, const char* message);
typedef void (*quern_plugin_on_step)(void* user, const quern_plugin_step* step);

typedef struct quern_plugin {
  uint32_t abi_version; /* first in every version, so that a host can name the mismatch */
  const void* backend;

  /* QUERN_NOT_FOUND says, with the reason, that this machine has no such device. That draws no warning. */
  int32_t (*list_devices)(const void* backend, quern_plugin_on_device on_device, void* user,
                          quern_plugin_error* error);
  /* The table lives as long as the device. */
  size_t (*list_kernels)(const quern_plugin_device* device, const quern_plugin_kernel** kernels);
  /* Chooses kernels and layouts. It takes no memory for weights: reserve_weights does. */
  int32_t (*compile)(quern_plugin_device* device, const quern_plugin_graph* graph,
                     quern_plugin_on_warning on_warning, void* user, quern_plugin_program** program,
                     quern_plugin_error* error);
  void (*free_program)(quern_plugin_program* program);
  int32_t (*instantiate)(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                         quern_plugin_instance** instance, quern_plugin_error* error);
  void (*free_instance)(quern_plugin_instance* instance);
  int32_t (*submit)(quern_plugin_instance* instance, const quern_plugin_run* run, quern_plugin_error* error);

  /* Any of the rest may be NULL. */

  /* Without these, the device is NULL. */
  int32_t (*open_device)(const void* backend, uint32_t index, const quern_plugin_option* options,
                         size_t option_count, quern_plugin_device** device, quern_plugin_error* error);
  void (*close_device)(quern_plugin_device* device);
  /* Reports exactly the nodes that would make compile fail. Without it, those are the nodes, inputs apart,
   * whose op has no kernel in the table. */
  int32_t (*check)(quern_plugin_device* device, const quern_plugin_graph* graph,
                   quern_plugin_on_refusal on_refusal, void* user, quern_plugin_error* error);
  /* Without it, each node is a step, of the first kernel for its op. */
  void (*list_steps)(const quern_plugin_program* program, quern_plugin_on_step on_step, void* user);
  /* Without it, a plan counts no memory. */
  int32_t (*describe_memory)(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                             quern_plugin_memory* memory, quern_plugin_error* error);

  /* Without these three, no graph may have weights. */
  int32_t (*describe_weight)(const quern_plugin_program* program, size_t weight,
                             quern_plugin_weight_info* info, quern_plugin_error* error);
  int32_t (*reserve_weights)(quern_plugin_program* program, quern_plugin_error* error);
  /* Rows in the weight's file format, at any alignment. Threads may load different rows at once. */
  int32_t (*load_weight)(quern_plugin_program* program, size_t weight, int64_t first_row, int64_t row_count,
                         const uint8_t* rows, quern_plugin_error* error);

  /* A run is done when poll sets `done`; without poll, when submit returns. With `wait`, poll blocks until
   * then, where the platform can. */
  int32_t (*poll)(quern_plugin_instance* instance, int32_t wait, int32_t* done, quern_plugin_error* error);
  /* The last run's events, valid until the next. Without it, the steps share the run's time equally. */
  size_t (*read_profile)(quern_plugin_instance* instance, const quern_plugin_event** events);
  /* The bytes that a device with its own memory has free now, which decide how much of a model it gets. A
   * device that works in the host's memory always gives -1, or lacks this entry; one that cannot tell gives
   * INT64_MAX. */
  int32_t (*free_memory)(const quern_plugin_device* device, int64_t* bytes, quern_plugin_error* error);
} quern_plugin;

/* The table lives as long as the library. A plugin that cannot serve the host's version returns its own. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const quern_plugin* quern_plugin_entry(uint32_t host_abi_version);

#ifdef __cplusplus
}
#endif

#endif
