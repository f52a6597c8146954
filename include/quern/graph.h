/* Your own models on quern: build a graph of ops, compile it for a device, and run it. The conventions are
 * quern.h's, and graph.hpp is the same API for C++. docs/graphs.md is a tutorial, and docs/ops.md lists the
 * ops.
 *
 * A graph and an instance are for one thread at a time. Tensors and programs are immutable and may be shared.
 */
#ifndef QUERN_GRAPH_H
#define QUERN_GRAPH_H

#include <quern/quern.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A shape is an array of extents, outermost first. One that the library fills needs room for this many. */
#define QUERN_MAX_RANK 8
/* The tokens in one page of a KV cache. */
#define QUERN_KV_PAGE_TOKENS 64

/* Tensors: a source's weights and settings, by name */

typedef struct quern_tensors quern_tensors;

/* The names are the files' own, whether or not quern knows the model, and a folder's settings are those of
 * its config.json, with dots between nested keys. Only a folder opened with :QUANT appears as the GGUF file
 * that it would convert to. */
QUERN_API quern_status quern_tensors_open(const quern_source* source, quern_tensors** tensors,
                                          quern_error** error);
QUERN_API void quern_tensors_free(quern_tensors* tensors);
/* In the form of quern_source_describe. */
QUERN_API quern_status quern_tensors_describe(const quern_tensors* tensors, char** json, quern_error** error);

/* For a name or key that is not there, these four give QUERN_NOT_FOUND. A scalar's shape is [1]. */
QUERN_API quern_status quern_tensors_get_shape(const quern_tensors* tensors, const char* name, int64_t* shape,
                                               size_t* rank, quern_error** error);
/* Decodes a tensor of exactly `count` values. */
QUERN_API quern_status quern_tensors_read(const quern_tensors* tensors, const char* name, float* values,
                                          size_t count, quern_error** error);
/* A setting that is a number, a boolean, or an array of them. */
QUERN_API quern_status quern_tensors_get_numbers(const quern_tensors* tensors, const char* key,
                                                 double** numbers, size_t* count, quern_error** error);
QUERN_API quern_status quern_tensors_get_text(const quern_tensors* tensors, const char* key, char** text,
                                              quern_error** error);

/* Graphs. Each call checks what it adds, and after a failure the graph can still be used. */

typedef struct quern_graph quern_graph;
/* These two mean something only to the graph that gave them. A positive extent is a constant, and one that
 * depends on a symbol is negative. Only a shape's outermost extent may depend on one. */
typedef int32_t quern_value;
typedef int64_t quern_extent;

/* Errors name the graph by `name`. `tensors` may be NULL. */
QUERN_API quern_status quern_graph_create(const char* name, const quern_tensors* tensors, quern_graph** graph,
                                          quern_error** error);
QUERN_API void quern_graph_free(quern_graph* graph);

/* An extent that each instance bounds and each run sets. Symbols, inputs and outputs are numbered in the
 * order in which they are added. */
QUERN_API quern_status quern_graph_symbol(quern_graph* graph, const char* name, quern_extent* symbol,
                                          quern_error** error);
/* (extent x multiplier + addend) / divisor, rounded down. Equal functions of a symbol give equal results. */
QUERN_API quern_status quern_graph_extent(quern_graph* graph, quern_extent extent, int64_t multiplier,
                                          int64_t addend, int64_t divisor, quern_extent* result,
                                          quern_error** error);

enum { QUERN_INPUT_FLOATS = 0, QUERN_INPUT_INDICES = 1 /* int32_t */ };

QUERN_API quern_status quern_graph_input(quern_graph* graph, const char* name, int32_t kind,
                                         const quern_extent* shape, size_t rank, quern_value* value,
                                         quern_error** error);
/* One of the graph's tensors, which must have this shape. Any op may read it, and it is sliced, transposed
 * and reshaped as it loads. */
QUERN_API quern_status quern_graph_weight(quern_graph* graph, const char* name, const int64_t* shape,
                                          size_t rank, quern_value* value, quern_error** error);
/* The same from a copy of `data`, under a new name. `type` is as in GGUF: "F32", "F16", "Q4_0"... */
QUERN_API quern_status quern_graph_weight_from_memory(quern_graph* graph, const char* name, const char* type,
                                                      const int64_t* shape, size_t rank, const void* data,
                                                      size_t bytes, quern_value* value, quern_error** error);
/* Floats of shape [count]. */
QUERN_API quern_status quern_graph_constant(quern_graph* graph, const float* values, size_t count,
                                            quern_value* value, quern_error** error);
/* Keys and values that an instance keeps between runs, in pages of QUERN_KV_PAGE_TOKENS. */
QUERN_API quern_status quern_graph_kv_cache(quern_graph* graph, quern_extent pages, int64_t heads,
                                            int64_t head_size, quern_value* value, quern_error** error);
/* One extent may be -1, for whatever the others leave. */
QUERN_API quern_status quern_graph_reshape(quern_graph* graph, quern_value operand, const quern_extent* shape,
                                           size_t rank, quern_value* value, quern_error** error);
/* Any other op, by its full name, such as "conv" or "unary.silu". Its operands and attributes never change,
 * and neither does what they mean: an op that needs others gets a new name. */
QUERN_API quern_status quern_graph_op(quern_graph* graph, const char* op, const quern_value* operands,
                                      size_t operand_count, const double* attributes, size_t attribute_count,
                                      quern_value* value, quern_error** error);
QUERN_API quern_status quern_graph_output(quern_graph* graph, quern_value value, quern_error** error);
QUERN_API quern_status quern_graph_get_shape(quern_graph* graph, quern_value value, quern_extent* shape,
                                             size_t* rank, quern_error** error);

/* Programs: a graph compiled for a device, with its weights */

typedef struct quern_program quern_program;

typedef struct quern_program_options {
  size_t size;
  const quern_reporter* reporter; /* is warned of each op that the device leaves to another */
  int32_t threads;                /* for loading */
  const char* device;             /* by default the best one */
} quern_program_options;

/* Later changes to the graph do not reach the program. */
QUERN_API quern_status quern_program_compile(const quern_runtime* runtime, const quern_graph* graph,
                                             const quern_program_options* options, quern_program** program,
                                             quern_error** error);
QUERN_API void quern_program_free(quern_program* program);
/* The shape of an output in a run with these sizes. */
QUERN_API quern_status quern_program_get_output_shape(const quern_program* program, size_t output,
                                                      const int64_t* sizes, size_t size_count, int64_t* shape,
                                                      size_t* rank, quern_error** error);

/* Instances: a program's caches, scratch memory and threads */

typedef struct quern_instance quern_instance;

typedef struct quern_instance_options {
  size_t size;
  int32_t threads;       /* by default the cores that affinity and the container's quota allow */
  const int64_t* bounds; /* the largest size of each symbol */
  size_t bound_count;
} quern_instance_options;

QUERN_API quern_status quern_instance_create(const quern_program* program,
                                             const quern_instance_options* options, quern_instance** instance,
                                             quern_error** error);
QUERN_API void quern_instance_free(quern_instance* instance);

/* Dense arrays, in the member of the value's kind. These two structs never grow, so they have no size. */
typedef struct quern_input {
  const float* floats;
  const int32_t* indices;
  size_t count; /* exactly the input's elements */
} quern_input;

typedef struct quern_output {
  float* floats;
  int32_t* indices;
  size_t capacity; /* in elements */
} quern_output;

/* `sizes` has one for each symbol. Sizes, arrays and indices are checked before anything changes, and an
 * output may overlap no other array. */
QUERN_API quern_status quern_instance_run(quern_instance* instance, const int64_t* sizes, size_t size_count,
                                          const quern_input* inputs, size_t input_count,
                                          const quern_output* outputs, size_t output_count,
                                          quern_error** error);

/* Questions before compiling. None reads a weight or takes memory for one. A NULL device is the best one. */

/* QUERN_UNSUPPORTED, with the node and the reason, unless the device runs the whole graph by itself. */
QUERN_API quern_status quern_graph_check_device(const quern_runtime* runtime, const quern_graph* graph,
                                                const char* device, quern_error** error);
/* The name of the layout that the weight's tensor would get. If its uses need several, commas divide them. */
QUERN_API quern_status quern_graph_get_layout(const quern_runtime* runtime, const quern_graph* graph,
                                              const char* device, quern_value weight, char** layout,
                                              quern_error** error);
/* What the program and one instance would take, as the JSON of `quern plan`. */
QUERN_API quern_status quern_graph_plan(const quern_runtime* runtime, const quern_graph* graph,
                                        const quern_program_options* program_options,
                                        const quern_instance_options* instance_options, char** json,
                                        quern_error** error);

#ifdef __cplusplus
}
#endif

#endif
