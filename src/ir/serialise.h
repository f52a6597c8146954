// A graph as pointer-free bytes: how it reaches a plugin, and how a case file stores it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace quern::ir {

std::vector<uint8_t> serialise(const Graph& graph);
// Verifies everything, so the bytes may come from anywhere.
Graph deserialise(std::span<const uint8_t> bytes);

}  // namespace quern::ir
