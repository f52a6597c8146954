#include "backends/vulkan/spirv.h"

#include <algorithm>
#include <set>

namespace quern::vulkan {
namespace {

// From the SPIR-V specification.
enum Opcode : uint16_t {
  op_memory_model = 14,
  op_execution_mode = 16,
  op_type_pointer = 32,
  op_constant = 43,
  op_variable = 59,
  op_load = 61,
  op_store = 62,
  op_access_chain = 65,
  op_control_barrier = 224,
  op_matrix_load = 4457,
  op_matrix_store = 4458,
  op_tensor_store = 5368,
};
constexpr size_t header_words = 5;
constexpr uint32_t local_size = 17, vulkan_model = 3, workgroup_storage = 4, non_private = 0x20;
constexpr uint32_t shared_acquire_release = 0x108, make_available_and_visible = 0x6000;

// Where an access has its pointer, and where its optional flags.
struct Access {
  Opcode opcode;
  size_t pointer, flags;
};
constexpr std::array<Access, 5> accesses = {{{op_load, 3, 4},
                                             {op_store, 1, 3},
                                             {op_matrix_load, 3, 6},
                                             {op_matrix_store, 1, 5},
                                             {op_tensor_store, 1, 4}}};

}  // namespace

std::vector<uint32_t> finished_spirv(std::span<const uint32_t> words, uint32_t threads) {
  std::vector<uint32_t> finished(words.begin(), words.begin() + header_words);
  std::set<uint32_t> shared;  // pointer types, and pointers
  bool has_vulkan_model = false;
  uint32_t semantics = 0;  // a new constant, for barriers
  for (size_t at = header_words; at < words.size(); at += words[at] >> 16) {
    std::vector<uint32_t> line(&words[at], &words[at] + (words[at] >> 16));
    const uint32_t opcode = line[0] & 0xFFFF;
    if (opcode == op_execution_mode && line[2] == local_size) line[3] = threads;
    if (opcode == op_memory_model) has_vulkan_model = line[2] == vulkan_model;
    if (has_vulkan_model) {
      if (opcode == op_type_pointer && line[2] == workgroup_storage) shared.insert(line[1]);
      if ((opcode == op_variable || opcode == op_access_chain) && shared.contains(line[1]))
        shared.insert(line[2]);
      if (opcode == op_constant && line[3] == shared_acquire_release && semantics == 0) {
        semantics = finished[3]++;
        finished.insert(finished.end(), {line[0], line[1], semantics, line[3] | make_available_and_visible});
      }
      if (opcode == op_control_barrier) line[3] = semantics;
      if (const auto access = std::ranges::find(accesses, opcode, &Access::opcode);
          access != accesses.end() && shared.contains(line[access->pointer])) {
        line.resize(std::max(line.size(), access->flags + 1));
        line[access->flags] |= non_private;
        line[0] = static_cast<uint32_t>(line.size()) << 16 | opcode;
      }
    }
    finished.insert(finished.end(), line.begin(), line.end());
  }
  return finished;
}

}  // namespace quern::vulkan
