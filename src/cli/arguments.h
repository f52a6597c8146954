// The command line, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/console.h"

namespace quern::cli {

// Ends the program with status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The defaults are llama.cpp's.
struct SamplerArguments {
  float temperature = 0.8F;
  int32_t top_k = 40;
  float top_p = 0.95F;
  float min_p = 0.05F;
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int32_t penalty_window = 64;
  int64_t seed = -1;  // random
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

// Zero or an empty string leaves a choice to the library.
struct Arguments {
  void (*command)(const Arguments&, Console&) = nullptr;

  std::string model;
  std::string device;
  int32_t gpu_layers = 0;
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
  SamplerArguments sampler;

  bool add_special = false;         // tokenize
  bool literal = false;             // tokenize
  std::vector<int32_t> tokens;      // logits
  int32_t chunks = -1;              // perplexity
  std::optional<std::string> type;  // convert
  BenchArguments bench;
};

// Empty if the user asked for help or the version, which this has printed.
std::optional<Arguments> parse_arguments(std::vector<std::string> words, Console& console);

}  // namespace quern::cli
