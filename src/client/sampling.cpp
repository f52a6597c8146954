#include "client/sampling.h"

#include <random>

namespace quern::client {

quern_generate_options options_for(const Sampling& sampling) {
  quern_generate_options options{sizeof options};
  // The C API reads a zero as "the default", where llama.cpp means an empty window or an empty share.
  if (sampling.penalty_window != 0) {
    options.penalty_window = sampling.penalty_window;
    options.repeat_penalty = sampling.repeat_penalty;
    options.frequency_penalty = sampling.frequency_penalty;
    options.presence_penalty = sampling.presence_penalty;
  }
  options.top_k = sampling.top_p == 0 ? 1 : sampling.top_k;
  options.top_p = sampling.top_p;
  options.min_p = sampling.min_p;
  options.temperature = sampling.temperature;
  options.seed = sampling.seed >= 0 ? sampling.seed : std::random_device()();
  return options;
}

}  // namespace quern::client
