// The command line, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/console.h"
#include "client/sampling.h"

namespace quern::cli {

// Ends the program with status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct ServeArguments {
  std::string host = "127.0.0.1";
  int32_t port = 8080;
  int32_t parallel = 8;
  int32_t queue = 128;
  std::string alias;
  bool checks_names = false;
  bool embeds = false;
  std::string embedding_model;
  std::string speech_model;
  int32_t audio_seconds = 3600;
  std::optional<std::string> api_key;
  std::string origins;
  std::string hosts;
};

struct BenchArguments {
  std::vector<int32_t> prompts = {512};
  std::vector<int32_t> generations = {128};
  std::vector<int32_t> depths = {0};
  std::vector<int32_t> threads = {0};
  int32_t repetitions = 5;
  int32_t parallel = 1;
  std::string format = "md";
  bool no_warmup = false;
};

struct TranscribeArguments {
  std::string format;
  std::string language;
  bool translate = false;
  bool no_timestamps = false;
  bool no_fallback = false;
  bool previous_text = false;
  int32_t beam = 1;
  int32_t batch_windows = 1;
  float temperature = 0;
  int64_t seed = 0;
};

struct ClassifyArguments {
  int32_t top = 5;
  std::optional<std::string> logits;
  std::optional<std::string> labels;
};

struct EmbedArguments {
  std::string pooling;
  int32_t normalise = QUERN_DEFAULT;
  bool lines = false;
  bool truncate = false;
};

struct CheckArguments {
  std::string op;
  std::string formats;
  std::optional<std::string> case_file;
  bool perf = false;
  bool list = false;
  bool support = false;
  int64_t seed = 0;
  std::string against;  // verify
};

struct WorkerArguments {
  std::string host = "127.0.0.1";
  int32_t port = 7700;
  std::optional<std::string> token;
  std::string certificate, private_key;
  bool insecure = false;
  bool no_cache = false;
  int64_t client_memory = 0;
  int64_t cache_bytes = 0;
};

struct AdapterArgument {
  std::string name;
  float scale = 1;
};

// Zero or an empty string leaves a choice to the library.
struct Arguments {
  void (*command)(const Arguments&, Console&) = nullptr;

  std::string model;
  std::vector<AdapterArgument> adapters;
  std::vector<int32_t> steered_layers = {0, 0};
  bool runs_on_devices = false;
  std::string device;
  std::string disable;
  std::optional<std::string> trace;        // set by --profile
  const quern_profile* profile = nullptr;  // made for it
  int64_t gpu_layers = 0;                  // as quern_model_options has it
  int64_t gpu_memory = 0;
  bool cpu_experts = false;
  std::string cache_type;
  int32_t threads = 0;
  int32_t context_tokens = 0;
  int32_t batch_tokens = 0;
  int32_t micro_batch_tokens = 0;  // only lowers batch_tokens

  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::string output;
  bool json = false;

  // run
  int64_t max_tokens = -1;
  bool raw = false;
  std::optional<std::string> system;
  std::optional<std::string> chat_template_file;
  std::vector<std::string> stop_strings;
  client::Sampling sampler;
  ServeArguments serve;

  bool add_special = false;         // tokenize
  bool literal = false;             // tokenize
  std::vector<int32_t> tokens;      // logits
  int32_t chunks = -1;              // perplexity
  std::optional<std::string> type;  // convert
  std::vector<std::string> media;   // transcribe, classify
  std::string shell;                // completions
  BenchArguments bench;
  TranscribeArguments transcribe;
  ClassifyArguments classify;
  EmbedArguments embed;
  CheckArguments check;
  WorkerArguments worker;
};

// Empty if the user asked for help or the version, which this has printed.
std::optional<Arguments> parse_arguments(std::vector<std::string> words, Console& console);

}  // namespace quern::cli
