// Collects a graph's steps, and what they need stored.
#pragma once

#include <map>

#include "backends/kit/step_ledger.h"
#include "backends/shaders/lowering.h"

namespace quern::shaders {

// A cache's two buffers.
struct Cache {
  int keys = kit::no_buffer;
  int values = kit::no_buffer;
  bool in_bytes = false;
};

class StepBuilder : public kit::StepLedger {
 public:
  StepBuilder(const ir::Graph& graph, const kit::Switches& switches, const Abilities& device);

  const Abilities& device;

  // These give buffers.
  int read_numbers(std::vector<uint32_t> numbers);
  int new_words(std::function<int64_t(ir::Sizes)> words);
  int new_state(std::function<int64_t(ir::Sizes)> words);
  // What kernels look up this format's codes in, if anything.
  Operand codebook(const Format& format);
  // Of any version.
  Cache cache(ir::Id id) const;
  // With no format if the value is floats.
  Matrix matrix(ir::Id id) const;

  // The node that reads it, if only one does, and only once.
  ir::Id sole_reader(ir::Id id) const { return readers_[id].size() == 1 ? readers_[id][0] : ir::no_value; }
  // An output and an epilogue read it as no_value.
  std::span<const ir::Id> readers(ir::Id id) const { return readers_[id]; }

  // A step that makes, or helps to make, `node`.
  Step& add(ir::Id node, std::function<void(Frame&)> launch);
  Lowered finish();

  // Values in the forms that products of many tokens read, by that form's shader.
  std::map<std::pair<ir::Id, std::string_view>, int> prepared;

 private:
  void place_sources();
  int store(Stored stored);

  std::vector<std::vector<ir::Id>> readers_;
  std::map<GridKind, int> codebooks_;
  Lowered lowered_;
};

// The words of one head's keys, or values, in this many pages.
inline int64_t head_words(int64_t pages, int64_t head_size, bool in_bytes = false) {
  return pages * ir::page_tokens * round_up(head_size, 8) / 32 * (in_bytes ? 9 : 16);
}

}  // namespace quern::shaders
