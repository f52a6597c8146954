/* quern's C API.
 *
 * Text is UTF-8. A function that can fail returns a status and takes `error` last: if that is not NULL, a
 * failure sets it to an object that the caller frees, and success to NULL. The library never prints, exits
 * or aborts.
 *
 * Handles may be freed in any order, and freeing NULL does nothing. Contexts, graphs and instances are for
 * one thread at a time; every other handle may be shared between threads, unless its header says otherwise.
 *
 * A struct's first member is its size, so that later versions can add members. In an options struct, zero
 * asks for the default unless its comment says otherwise, and so does a NULL pointer to the whole struct:
 *
 *     quern_context_options options = {sizeof options};
 *     options.threads = 4;
 *
 * A smaller, older struct is accepted, and so is a larger one whose extra bytes are zero. No struct ends in
 * padding, which a later member would turn into a value.
 */
#ifndef QUERN_QUERN_H
#define QUERN_QUERN_H

#include <stddef.h>
#include <stdint.h>

/* Of this header; quern_version() gives the library's. */
#define QUERN_VERSION_MAJOR 0
#define QUERN_VERSION_MINOR 1
#define QUERN_VERSION_PATCH 0

#if defined(_WIN32) && defined(QUERN_BUILDING_LIBRARY)
#define QUERN_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define QUERN_API __attribute__((visibility("default")))
#else
#define QUERN_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Errors and results */

typedef enum quern_status {
  QUERN_OK = 0,
  QUERN_INVALID_ARGUMENT = 1,
  QUERN_NOT_FOUND = 2,
  QUERN_BAD_FILE = 3,
  QUERN_UNSUPPORTED = 4,
  QUERN_OUT_OF_MEMORY = 5,
  QUERN_CONTEXT_FULL = 6,
  QUERN_IO_ERROR = 7,
  QUERN_NETWORK_ERROR = 8,
  QUERN_DEVICE_ERROR = 9,
  QUERN_CANCELLED = 10,
  QUERN_INTERNAL_ERROR = 11
} quern_status;

typedef struct quern_error quern_error;

QUERN_API const char* quern_version(void);
QUERN_API const char* quern_error_message(const quern_error* error);
QUERN_API void quern_error_free(quern_error* error);
/* Frees a string or an array that the library returned. */
QUERN_API void quern_free(void* memory);

/* How a call reports while it works. It is used only during that call, and on the caller's thread. */
typedef struct quern_reporter {
  size_t size;
  void* user;
  void (*on_warning)(void* user, const char* message);
  /* `total` is 0 when unknown. Return 0 to cancel the call. */
  int (*on_progress)(void* user, const char* what, uint64_t done, uint64_t total);
} quern_reporter;

/* The runtime: plugins and their devices */

typedef struct quern_runtime quern_runtime;
typedef struct quern_profile quern_profile; /* see diagnose.h */

typedef enum quern_switch { QUERN_DEFAULT = 0, QUERN_ON = 1, QUERN_OFF = 2 } quern_switch;

/* Each default comes from the environment variable beside it. */
typedef struct quern_runtime_options {
  size_t size;
  const quern_reporter* reporter;
  int32_t cpu_repack;       /* QUERN_CPU_REPACK; a quern_switch */
  const char* cpu_variant;  /* QUERN_CPU_VARIANT */
  const char* backend_path; /* QUERN_BACKEND_PATH */
  const char* disable;   /* QUERN_DISABLE: kernels, fusions or layouts to switch off, with commas between */
  const char* depthwise; /* QUERN_DWCONV: "direct" or "im2col" */
  const quern_profile* profile;
  const char* remote_token; /* QUERN_REMOTE_TOKEN: what workers ask for */
  const char* remote_ca;    /* QUERN_REMOTE_CA: a PEM file of the certificates to trust; it switches TLS on */
  int64_t remote_insecure;  /* QUERN_REMOTE_INSECURE; a quern_switch: no TLS, even beyond loopback */
} quern_runtime_options;

QUERN_API quern_status quern_runtime_create(const quern_runtime_options* options, quern_runtime** runtime,
                                            quern_error** error);
QUERN_API void quern_runtime_free(quern_runtime* runtime);
/* {"devices": [{"name", "description", "variant"}], "plugins": [{"path", "loaded", "reason"}]}. A GPU also
 * has "free_bytes" if it can tell, or "error" if it cannot be opened. */
QUERN_API quern_status quern_runtime_describe(const quern_runtime* runtime, char** json, quern_error** error);
/* Fails as quern_model_load would for this device, so that a mistake shows before a download. */
QUERN_API quern_status quern_runtime_check_device(const quern_runtime* runtime, const char* device,
                                                  quern_error** error);

/* Sources: a model's files */

typedef struct quern_source quern_source;

enum {
  QUERN_TOKENIZER_ONLY = 1 /* a folder's weights are neither downloaded nor opened */
};

typedef struct quern_source_options {
  size_t size;
  const quern_reporter* reporter;
  uint32_t flags;
  const char* type; /* such as "q4_k_m": quantises from the stored values, whatever the name's :QUANT */
} quern_source_options;

/* `name` is a GGUF file, a folder in Hugging Face's layout, or else a hub name, owner/name. After any of
 * them, :QUANT picks the hub's GGUF file of that type, or quantises as the model is read. */
QUERN_API quern_status quern_source_open(const char* name, const quern_source_options* options,
                                         quern_source** source, quern_error** error);
QUERN_API void quern_source_free(quern_source* source);
/* Fails, naming every problem, unless quern can run the architecture and its tensors. It loads no weights. */
QUERN_API quern_status quern_source_check(const quern_source* source, quern_error** error);
/* {"metadata": {...}, "tensors": [{"name", "type", "shape", "bytes"}]}, with shapes outermost first. Names
 * are GGUF's, except for a lone safetensors file or a folder of an unsupported model, which keep theirs. */
QUERN_API quern_status quern_source_describe(const quern_source* source, char** json, quern_error** error);

/* A language model can embed too. */
typedef enum quern_task {
  QUERN_TASK_TEXT = 0,
  QUERN_TASK_SPEECH = 1,
  QUERN_TASK_IMAGE = 2,
  QUERN_TASK_EMBEDDING = 3
} quern_task;
/* What a model that passes quern_source_check is for. */
QUERN_API quern_status quern_source_get_task(const quern_source* source, int32_t* task, quern_error** error);

typedef struct quern_adapter_options {
  size_t size;
  const quern_reporter* reporter;
  int32_t first_layer; /* that a control vector steers */
  int32_t last_layer;  /* 0 for the model's last */
} quern_adapter_options;

/* Makes another source: this one with a LoRA adapter or a control vector added, times `scale`. `name` is a
 * GGUF file, PEFT's folder, or else a hub name. Converting the result merges its adapters. */
QUERN_API quern_status quern_source_adapt(const quern_source* source, const char* name, float scale,
                                          const quern_adapter_options* options, quern_source** result,
                                          quern_error** error);

typedef struct quern_convert_options {
  size_t size;
  int32_t threads;
  const quern_reporter* reporter;
} quern_convert_options;

/* Writes a GGUF file of a model that quern can run, or of a vocabulary. `path` must not be one of the
 * source's files. After a failure, whatever was at `path` is still there. */
QUERN_API quern_status quern_source_convert(const quern_source* source, const char* path,
                                            const quern_convert_options* options, quern_error** error);

/* Tokenizers, with the model's chat template */

typedef struct quern_tokenizer quern_tokenizer;

typedef struct quern_tokenizer_options {
  size_t size;
  const quern_reporter* reporter;
  const char* chat_template; /* Jinja source, in place of the model's own templates */
} quern_tokenizer_options;

typedef struct quern_tokenizer_info {
  size_t size;
  int64_t vocabulary_size; /* a model may have more rows than this */
  int32_t bos_token;       /* -1 if there is none */
  int32_t eos_token;       /* likewise */
  int32_t adds_bos;        /* whether QUERN_ADD_SPECIAL does */
  int32_t has_chat_template;
} quern_tokenizer_info;

QUERN_API quern_status quern_tokenizer_load(const quern_source* source,
                                            const quern_tokenizer_options* options,
                                            quern_tokenizer** tokenizer, quern_error** error);
QUERN_API void quern_tokenizer_free(quern_tokenizer* tokenizer);
QUERN_API quern_status quern_tokenizer_get_info(const quern_tokenizer* tokenizer, quern_tokenizer_info* info,
                                                quern_error** error);

enum {
  /* quern_tokenize */
  QUERN_ADD_SPECIAL = 1, /* add the start and end tokens that the model asks for */
  QUERN_LITERAL = 2,     /* text that spells a control token or a chat template's marker stays text */
  /* quern_tokenize_chat */
  QUERN_NO_GENERATION_PROMPT = 4, /* end after the last message, without opening a reply */
  /* quern_detokenize */
  QUERN_KEEP_LEADING_SPACE = 8, /* the tokens continue a text: keep SentencePiece's first space */
  QUERN_SKIP_CONTROL = 16,      /* leave control tokens out */
  QUERN_RAW_BYTES = 32          /* each token's own bytes, which need not be whole characters */
};

QUERN_API quern_status quern_tokenize(const quern_tokenizer* tokenizer, const char* text, size_t length,
                                      uint32_t flags, int32_t** tokens, size_t* count, quern_error** error);
/* The prompt that asks for the next reply. `json` is an array of messages as in OpenAI's API, or an object
 * with "messages", "tools" and other template variables. What the messages say never becomes a control
 * token or a marker. A model with no chat template gives QUERN_NOT_FOUND. */
QUERN_API quern_status quern_tokenize_chat(const quern_tokenizer* tokenizer, const char* json, uint32_t flags,
                                           int32_t** tokens, size_t* count, quern_error** error);
/* Unless it is raw, the text is valid UTF-8. It ends in a zero byte that `length` does not count. */
QUERN_API quern_status quern_detokenize(const quern_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                                        uint32_t flags, char** text, size_t* length, quern_error** error);

/* Models: weights on a device */

typedef struct quern_model quern_model;
typedef struct quern_context_options quern_context_options;

/* Values of `gpu_layers`, besides a count. */
enum { QUERN_ALL_LAYERS = -1, QUERN_NO_LAYERS = -2 };

enum {
  QUERN_CPU_EXPERTS = 1 /* a mixture's experts stay on the CPU, in the GPUs' layers too */
};

typedef struct quern_model_options {
  size_t size;
  const quern_reporter* reporter;
  int32_t threads;    /* for loading */
  const char* device; /* by default the best one; of several, with commas, an op takes the first that can */
  /* The last so many layers, with the output head, go to the GPUs, and the rest to the CPU. If they do not
   * fit, that is QUERN_OUT_OF_MEMORY. By default as many as fit, with a warning if the first GPU cannot hold
   * all. */
  int64_t gpu_layers;
  int64_t gpu_memory; /* the bytes to use on each GPU; by default what is free, less 512 MiB for the driver */
  const quern_context_options* context; /* of a language model: GPUs keep room for one such context */
  const char* cache_type;               /* of its keys and values: "f16", the default, or "q8_0" */
  uint64_t flags;
} quern_model_options;

/* The strings live as long as the model. */
typedef struct quern_model_info {
  size_t size;
  const char* architecture;
  const char* device;
  const char* device_description;
  const char* device_variant;
  int64_t vocabulary_size;
  int64_t trained_context;
  int64_t parameters;
  int64_t weight_bytes;
} quern_model_info;

QUERN_API quern_status quern_model_load(const quern_runtime* runtime, const quern_source* source,
                                        const quern_model_options* options, quern_model** model,
                                        quern_error** error);
QUERN_API void quern_model_free(quern_model* model);
QUERN_API quern_status quern_model_get_info(const quern_model* model, quern_model_info* info,
                                            quern_error** error);

/* Contexts: sequences of tokens and their cache */

typedef struct quern_context quern_context;

struct quern_context_options {
  size_t size;
  const quern_reporter* reporter;
  int64_t context_tokens; /* of each sequence; by default as trained, up to 8,192 */
  int64_t batch_tokens;   /* the most that one step takes; by default 512 */
  int32_t sequences;      /* by default 1 */
  int32_t threads;        /* by default the cores that affinity and the container's quota allow */
};

QUERN_API quern_status quern_context_create(const quern_model* model, const quern_context_options* options,
                                            quern_context** context, quern_error** error);
QUERN_API void quern_context_free(quern_context* context);
/* The options in force, with the defaults filled in. */
QUERN_API quern_status quern_context_get_options(const quern_context* context, quern_context_options* options,
                                                 quern_error** error);
/* A copy of the tokens that a sequence holds. */
QUERN_API quern_status quern_context_get_tokens(const quern_context* context, int32_t sequence,
                                                int32_t** tokens, size_t* count, quern_error** error);
/* Forgets all but the first `length` tokens of a sequence. A model with sliding windows or recurrent layers
 * may have to read some of those again, which the sequence's next evaluation does first. It goes back no
 * further than the end of one of the last two batches that gave the sequence several tokens, if it can. */
QUERN_API quern_status quern_context_truncate(quern_context* context, int32_t sequence, int64_t length,
                                              quern_error** error);

typedef struct quern_batch {
  size_t size;
  const quern_reporter* reporter;
  size_t count;
  const int32_t* tokens;
  const int32_t* sequences;    /* NULL: all in sequence 0 */
  const uint8_t* wants_logits; /* NULL: only the last token, or none if `logits` is NULL too */
  float* logits;               /* gets a row of vocabulary_size for each token that wants one */
  size_t logits_capacity;      /* in floats */
  /* If `top_k` is not 0, a row holds only that many: the largest logits, largest first, with NaN above any
   * number. `top_tokens`, of the same capacity, gets their ids. A GPU picks up to 128 itself, which is
   * faster. */
  size_t top_k;
  int32_t* top_tokens;
} quern_batch;

/* Appends each token to its sequence. A bad token or a full context fails before anything changes.
 * The reporter may cancel between steps of up to batch_tokens: the tokens of the finished steps then stay in
 * their sequences, as quern_context_get_tokens shows, and their rows of logits are written. */
QUERN_API quern_status quern_evaluate(quern_context* context, const quern_batch* batch, quern_error** error);

/* Generation */

enum {
  QUERN_NEW_TEXT = 1, /* a text starts here, as a chat reply does: drop SentencePiece's leading space */
  QUERN_LOG_PROBABILITIES = 2, /* give them with each token */
  QUERN_IGNORE_END = 4         /* go on after a token that ends the reply */
};

/* Valid during the callback. */
typedef struct quern_token_event {
  size_t size;
  int32_t token;
  const char* text; /* what is now certain, perhaps from earlier tokens: valid UTF-8, often empty */
  size_t length;
  /* With QUERN_LOG_PROBABILITIES: natural logarithms of the model's own, before any bias, schema or sampler.
   */
  double log_probability;
  size_t likeliest_count;
  const int32_t* likeliest_tokens; /* the likeliest first */
  const double* likeliest_log_probabilities;
  int64_t reused_tokens; /* as in the result, which a job that is freed early never has */
} quern_token_event;

typedef struct quern_logit_bias {
  int32_t token;
  float bias; /* minus infinity rules the token out */
} quern_logit_bias;

/* Zero switches each sampler off, so the default is greedy. They apply in this order. */
typedef struct quern_generate_options {
  size_t size;
  const quern_reporter* reporter; /* progress through the prompt */
  int32_t sequence;
  uint32_t flags;
  int64_t max_tokens; /* by default until the model ends its reply or the context is full */

  int32_t penalty_window; /* the recent tokens that the penalties count; by default 64, -1 for all */
  float repeat_penalty;
  float frequency_penalty;
  float presence_penalty;
  int32_t top_k;
  float top_p;
  float min_p;
  float temperature;
  uint64_t seed;

  const char* const* stop_strings;
  size_t stop_string_count;

  void* user;
  /* Called after each token, the one that ends the reply too. Return 0 to stop. */
  int (*on_token)(void* user, const quern_token_event* event);

  /* The reply is JSON that satisfies this schema, unless a limit or a stop string cuts it short. "{}" allows
   * any value. A keyword that quern cannot guarantee gives QUERN_UNSUPPORTED; docs/json-schemas.md lists
   * those it can. */
  const char* json_schema;
  const quern_logit_bias* biases; /* added before the penalties */
  size_t bias_count;
  size_t likeliest_count; /* with QUERN_LOG_PROBABILITIES: so many tokens are listed in each event */
} quern_generate_options;

typedef enum quern_finish {
  QUERN_FINISH_END_OF_REPLY = 0,
  QUERN_FINISH_STOP_STRING = 1,
  QUERN_FINISH_MAX_TOKENS = 2,
  QUERN_FINISH_CONTEXT_FULL = 3,
  QUERN_FINISH_CANCELLED = 4 /* by on_token; the reporter's cancelling fails the call */
} quern_finish;

typedef struct quern_generate_result {
  size_t size;
  int32_t finish;           /* a quern_finish */
  int64_t reused_tokens;    /* of the prompt, found in the cache */
  int64_t generated_tokens; /* with the one that ends the reply */
  double prompt_seconds;
  double generation_seconds;
} quern_generate_result;

/* Continues `prompt`, which is the sequence's whole content: what the cache already holds of it is reused.
 * `result` may be NULL. */
QUERN_API quern_status quern_generate(quern_context* context, const quern_tokenizer* tokenizer,
                                      const int32_t* prompt, size_t count,
                                      const quern_generate_options* options, quern_generate_result* result,
                                      quern_error** error);

#ifdef __cplusplus
}
#endif

#endif
