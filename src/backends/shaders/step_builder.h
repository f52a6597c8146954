// Keeps track of where values live while a graph's steps are written.
#pragma once

#include <map>

#include "backends/kit/fusion.h"
#include "backends/shaders/lowering.h"

namespace quern::shaders {

// A cache's two buffers.
struct Cache {
  int keys = kit::no_buffer;
  int values = kit::no_buffer;
};

// Reads, writes and rows of the kernel table that are declared here belong to the next step added.
class StepBuilder {
 public:
  StepBuilder(const ir::Graph& graph, const kit::Switches& switches, const Abilities& device);

  const ir::Graph& graph;
  const kit::Switches& switches;
  const Abilities& device;
  const std::vector<kit::Group> groups;

  kit::KernelId use(kit::KernelId row);
  kit::KernelId use(std::string_view row) { return use(switches.required(row)); }
  // Nothing if it is not switched on.
  std::optional<kit::KernelId> use_if_on(std::string_view row);

  // These give buffers. Reading no_value gives none.
  int read(ir::Id id) { return id == ir::no_value ? kit::no_buffer : read_buffer(buffers_[id]); }
  int read_buffer(int buffer) { return step_.access.reads.emplace_back(buffer); }
  int read_numbers(std::vector<uint32_t> numbers);
  int write(ir::Id id);
  int write_buffer(int buffer) { return step_.access.writes.emplace_back(buffer); }
  int new_scratch(std::function<int64_t(ir::Sizes)> words);
  void alias(ir::Id id, ir::Id same_bytes) { buffers_[id] = buffers_[same_bytes]; }
  // Of any version.
  Cache cache(ir::Id id) const;
  // With no format if the value is floats.
  Matrix matrix(ir::Id id) const;

  bool is_written(ir::Id id) const { return buffers_[id] != kit::no_buffer; }
  // Its work has gone into an earlier step, and it has no memory.
  void absorb(ir::Id id) { absorbed_[id] = true; }
  bool is_absorbed(ir::Id id) const { return absorbed_[id]; }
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
  int new_buffer(kit::Buffer buffer);
  int store(Stored stored);

  std::vector<int> buffers_;
  std::vector<std::vector<ir::Id>> readers_;
  std::vector<bool> absorbed_;
  Step step_;
  Lowered lowered_;
};

// The words of one head's keys, or values, in this many pages.
inline int64_t head_words(int64_t pages, int64_t head_size) {
  return pages * ir::page_tokens * round_up(head_size, 8) / 2;
}

}  // namespace quern::shaders
