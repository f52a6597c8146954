/* Lending this machine's devices to others. The rules at the top of quern.h hold here too. */
#ifndef QUERN_WORKER_H
#define QUERN_WORKER_H

#include <quern/embed.h>
#include <quern/quern.h>
#include <quern/speech.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  QUERN_WORKER_INSECURE = 1, /* beyond loopback too, do without a token or TLS */
  QUERN_WORKER_NO_CACHE = 2  /* keep no weights between loads */
};

typedef struct quern_worker_options {
  size_t size;
  /* Its progress is "serving", with the number of clients, ten times a second. Cancelling ends the service,
   * which is no failure. */
  const quern_reporter* reporter;
  const char* device; /* with commas between them; by default the best, and any further GPUs of its kind */
  int32_t threads;
  uint32_t flags;
  int64_t client_memory; /* the bytes that one client may take; by default what the devices have */
  int64_t cache_bytes;   /* of weights kept on disk; by default 32 GiB */

  /* A cluster has no use for the rest. */
  const char* address;     /* HOST:PORT, by default 127.0.0.1:0; port 0 takes a free one */
  const char* token;       /* that clients must give */
  const char* certificate; /* a PEM file, for TLS */
  const char* private_key; /* likewise */
  void* user;
  /* Once it listens: the devices' names for clients, with commas between them. */
  void (*on_ready)(void* user, const char* devices);
} quern_worker_options;

/* Serves clients, which name the device remote:HOST:PORT, until the reporter cancels. */
QUERN_API quern_status quern_worker_serve(const quern_runtime* runtime, const quern_worker_options* options,
                                          quern_error** error);

/* Each fails, as the model's next use would, if one of its workers is lost. It waits for their steps in
 * progress. Any thread may call it while the model is in use. */
QUERN_API quern_status quern_model_ping(const quern_model* model, quern_error** error);
QUERN_API quern_status quern_embedder_ping(const quern_embedder* embedder, quern_error** error);
QUERN_API quern_status quern_speech_model_ping(const quern_speech_model* model, quern_error** error);

/* The processes that mpirun or srun started together. A process joins once. */
typedef struct quern_cluster quern_cluster;

/* The first process gets the cluster, and can name the device mpi:RANK until it frees that. Every other
 * serves it until then, and gets NULL. */
QUERN_API quern_status quern_cluster_join(const quern_runtime* runtime, const quern_worker_options* options,
                                          quern_cluster** cluster, quern_error** error);
/* Its own devices and then the others', for an option `device`. It lives as long as the cluster. */
QUERN_API const char* quern_cluster_devices(const quern_cluster* cluster);
/* Free all that uses its devices first. */
QUERN_API void quern_cluster_free(quern_cluster* cluster);

#ifdef __cplusplus
}
#endif

#endif
