// Parakeet CTC: a FastConformer encoder, and a token or a blank for each of its steps.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/tensor_source.h"
#include "ir/graph.h"

namespace quern {

struct ParakeetInfo {
  ir::Dim steps;  // of the frames
  int64_t width = 0;
  int64_t vocabulary = 0;
  int32_t blank = 0;

  // How the features are made.
  int sample_rate = 0;
  int fft_size = 0;
  int window_size = 0;
  int hop = 0;
  int bands = 0;
  float preemphasis = 0;
};

// The graph's one symbol is the count of frames. It takes features, [frames, bands, 1], and the codes of the
// distances between steps, [2 x steps - 1, width], and gives logits, [steps, vocabulary].
struct ParakeetModel {
  ir::Graph graph;
  ParakeetInfo info;
};

// Reads no tensor data. Fails, naming every problem.
ParakeetModel build_parakeet(const TensorSource& source);

// From distance steps - 1 down to its negative, so the middle rows serve fewer steps.
std::vector<float> distance_codes(int64_t steps, int64_t width);

}  // namespace quern
