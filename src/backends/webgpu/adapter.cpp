#include "backends/webgpu/adapter.h"

#include <algorithm>

namespace quern::webgpu {

shaders::Abilities abilities_of(const Offer& offer, shaders::Tier highest) {
  using shaders::Need;
  shaders::Abilities found = {
      .block_bytes = Offer().buffer_bytes, .binds_written_once = true, .builders = offer.builders};
  const auto note = [&](Need need, bool has, const char* lack) {
    found.lacks[static_cast<size_t>(need)] = has ? "" : lack;
  };
  note(Need::subgroups, offer.subgroups, "the adapter has no subgroups");
  note(Need::f16, offer.f16, "the adapter has no shader-f16");
  note(Need::dot, offer.dot, "the adapter has no packed dot products");
  for (const Need need : {Need::matrices, Need::tensors})
    note(need, false, "WebGPU has no cooperative matrices");
  found.cap_at(highest);

  const auto size = static_cast<size_t>(offer.size);
  found.parallel_groups = std::array{8, 8, 32, 128}[size];
  found.submission_work = std::array{5e8, 5e9, 1e10, 1e11}[size];
  found.is_roomy = offer.size >= Offer::Size::middling;
  if (highest == shaders::Tier::simple) return found;
  // Shaders count words in 32 bits, with a sign.
  found.block_bytes =
      std::min<int64_t>(offer.buffer_bytes, UINT32_MAX) / shaders::alignment * shaders::alignment;
  found.binding_bytes =
      std::min(offer.binding_bytes, found.block_bytes) / shaders::alignment * shaders::alignment;
  found.threads = 256;
  return found;
}

}  // namespace quern::webgpu
