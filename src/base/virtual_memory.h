// The system's calls on pages. Those that fail return null, and last_failure() says why.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/descriptor.h"

namespace quern {

// Read-only. The mapping outlives the descriptor.
std::shared_ptr<const uint8_t> map_file(const Descriptor& file, size_t size);
// Takes part of a mapped file out of this process's resident memory. It stays readable.
void release_pages(std::span<const uint8_t> part);
// As PageBuffer describes it.
std::shared_ptr<uint8_t> map_zeros(size_t size);

}  // namespace quern
