// From a model file's metadata and tensor list to its graph.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/tensor_source.h"
#include "ir/graph.h"

namespace quern {

// Every language model's graph starts with these symbols and inputs, in this order, and has one output: a row
// for each of the output tokens.
namespace decoder {

enum Symbol : uint8_t { tokens, output_rows, cache_pages, table_entries, symbol_count };
enum Input : uint8_t { token_ids, positions, slots, table_starts, page_table, output_tokens, input_count };

// Those of these that it needs come after them.
enum class ExtraSymbol : uint8_t { window_pages, state_slots };
enum class ExtraInput : uint8_t {
  last_positions,  // of each token's sequence
  window_slots,    // layers with a window have pages of their own, which are used again
  window_table,
  state_sources,
  state_targets,
  output_positions,  // of the output tokens
  output_starts,
  is_long,  // one number: 1 if the context is longer than `short_context`
};
inline constexpr size_t extra_input_count = 8;

}  // namespace decoder

// The numbers are those of GGUF.
enum class Pooling : uint8_t { unknown, mean, first, last };

struct LanguageModelOptions {
  bool byte_cache = false;
  bool gives_states = false;  // in place of logits
};

struct LanguageModelInfo {
  std::string architecture;
  int64_t vocabulary_size = 0;
  int64_t row_length = 0;  // of the output
  int64_t trained_context = 0;
  bool learned_positions = false;  // then no position past the trained context exists
  int64_t parameters = 0;          // of the weights in use
  int64_t weight_bytes = 0;        // as the file stores them
  bool causal = true;              // otherwise a step must hold whole sequences
  int64_t window = 0;              // the widest of any layer
  bool recurrent = false;
  int64_t short_context = 0;
  Pooling pooling = Pooling::unknown;
  bool normalises = true;  // its pooled states
  std::vector<decoder::ExtraSymbol> extra_symbols;
  std::vector<decoder::ExtraInput> extra_inputs;

  // Whether a sequence cannot simply go back to any earlier length.
  bool forgets() const { return window > 0 || recurrent; }
};

struct LanguageModel {
  LanguageModelInfo info;
  ir::Graph graph;
  std::vector<std::string> unused_tensors;  // in its layers: a sign that the model is not what it says
};

// Reads no tensor data. One error names every missing, misshapen or undecodable tensor.
LanguageModel build_language_model(const TensorSource& source, const LanguageModelOptions& options = {});
// It has states, and no logits.
bool is_encoder(std::string_view architecture);

}  // namespace quern
