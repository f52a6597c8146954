// From a model file's metadata and tensor list to its graph.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/tensor_source.h"
#include "ir/graph.h"

namespace quern {

struct LanguageModelInfo {
  std::string architecture;
  int64_t vocabulary_size = 0;
  int64_t trained_context = 0;
  bool learned_positions = false;  // then no position past the trained context exists
  int64_t parameters = 0;          // of the weights in use
  int64_t weight_bytes = 0;        // as the file stores them
};

// Every language model's graph has these symbols and inputs, in this order, and one output: the logits,
// [output_rows, vocabulary].
namespace decoder {
enum Symbol : uint8_t { tokens, output_rows, cache_pages, table_entries, symbol_count };
enum Input : uint8_t { token_ids, positions, slots, table_starts, page_table, output_tokens, input_count };
}  // namespace decoder

struct LanguageModel {
  LanguageModelInfo info;
  ir::Graph graph;
  std::vector<std::string> unused_tensors;  // in its layers: a sign that the model is not what it says
};

// Reads no tensor data. One error names every missing, misshapen or undecodable tensor.
LanguageModel build_language_model(const TensorSource& source);

}  // namespace quern
