/* What a backend plugin exports: one function that returns a table.
 *
 * An entry that takes an error returns 0, or a quern_status after writing the message. No exception crosses.
 * A device outlives its programs, and a program its instances. Instances of one program may run at once;
 * each is for one thread at a time. A graph is the bytes of ir/serialise.h, verified on receipt. Its weights,
 * inputs, outputs and symbols are numbered in the order in which it holds them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QUERN_PLUGIN_ABI_VERSION 1
#define QUERN_PLUGIN_ENTRY_NAME "quern_plugin_entry"

typedef struct quern_plugin_device quern_plugin_device;
typedef struct quern_plugin_program quern_plugin_program;
typedef struct quern_plugin_instance quern_plugin_instance;

typedef struct quern_plugin_error {
  char message[2048];
} quern_plugin_error;

/* A plugin ignores the keys that it does not know. */
typedef struct quern_plugin_option {
  const char* key;
  const char* value;
} quern_plugin_option;

/* When the user names no device, the highest rank is picked, but never rank 0. */
typedef enum quern_device_rank { QUERN_RANK_BY_NAME_ONLY = 0, QUERN_RANK_CPU = 10 } quern_device_rank;

typedef struct quern_plugin_device_info {
  const char* name;
  const char* description;
  const char* variant;
  int32_t rank;
} quern_plugin_device_info;

typedef struct quern_plugin_weight_info {
  const char* layout; /* a name for people; it lives as long as the program */
  /* load_weight takes ranges that start at a multiple of this. If it is 0, load_weight takes the whole weight
   * at once and keeps the pointer, which must stay valid as long as the program. */
  int64_t row_step;
} quern_plugin_weight_info;

typedef struct quern_plugin_instance_config {
  const int64_t* bounds; /* the largest size of each symbol */
  int32_t threads;
} quern_plugin_instance_config;

typedef struct quern_plugin_memory {
  int64_t weight_bytes;
  int64_t state_bytes;
  int64_t scratch_bytes;
} quern_plugin_memory;

typedef struct quern_plugin_run {
  const int64_t* sizes;      /* of each symbol */
  const void* const* inputs; /* dense float or int32_t arrays, valid until the run is done */
  void* const* outputs;
} quern_plugin_run;

typedef void (*quern_plugin_on_device)(void* user, const quern_plugin_device_info* device);
typedef void (*quern_plugin_on_refusal)(void* user, int32_t node, const char* reason);
typedef void (*quern_plugin_on_warning)(void* user, const char* message);

typedef struct quern_plugin {
  uint32_t abi_version; /* first in every version, so that a host can name the mismatch */
  const void* backend;

  int32_t (*list_devices)(const void* backend, quern_plugin_on_device on_device, void* user,
                          quern_plugin_error* error);
  int32_t (*open_device)(const void* backend, uint32_t index, const quern_plugin_option* options,
                         size_t option_count, quern_plugin_device** device, quern_plugin_error* error);
  void (*close_device)(quern_plugin_device* device);

  /* Reports exactly the nodes that would make compile fail. */
  int32_t (*check)(quern_plugin_device* device, const uint8_t* graph, size_t size,
                   quern_plugin_on_refusal on_refusal, void* user, quern_plugin_error* error);
  /* Chooses kernels and layouts. It takes no memory for weights: reserve_weights does. */
  int32_t (*compile)(quern_plugin_device* device, const uint8_t* graph, size_t size,
                     quern_plugin_on_warning on_warning, void* user, quern_plugin_program** program,
                     quern_plugin_error* error);
  void (*free_program)(quern_plugin_program* program);

  int32_t (*describe_weight)(const quern_plugin_program* program, size_t weight,
                             quern_plugin_weight_info* info, quern_plugin_error* error);
  int32_t (*describe_memory)(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                             quern_plugin_memory* memory, quern_plugin_error* error);

  int32_t (*reserve_weights)(quern_plugin_program* program, quern_plugin_error* error);
  /* Rows in the weight's file format, at any alignment. Threads may load different rows at once. */
  int32_t (*load_weight)(quern_plugin_program* program, size_t weight, int64_t first_row, int64_t row_count,
                         const uint8_t* rows, quern_plugin_error* error);

  int32_t (*instantiate)(const quern_plugin_program* program, const quern_plugin_instance_config* config,
                         quern_plugin_instance** instance, quern_plugin_error* error);
  void (*free_instance)(quern_plugin_instance* instance);

  /* A run is done when poll sets `done`. With `wait`, poll blocks until then, where the platform can. */
  int32_t (*submit)(quern_plugin_instance* instance, const quern_plugin_run* run, quern_plugin_error* error);
  int32_t (*poll)(quern_plugin_instance* instance, int32_t wait, int32_t* done, quern_plugin_error* error);
} quern_plugin;

/* The table lives as long as the library. A plugin that cannot serve the host's version returns its own. */
__attribute__((visibility("default"))) const quern_plugin* quern_plugin_entry(uint32_t host_abi_version);

#ifdef __cplusplus
}
#endif
