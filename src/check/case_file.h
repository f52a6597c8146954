// A case as a GGUF file, which docs/diagnosing.md describes.
#pragma once

#include <optional>

#include "base/file.h"
#include "check/case.h"

namespace quern {

inline constexpr uint32_t case_file_version = 1;

// Which of a case's numbers come from a seed, and so need not be stored.
struct Seeded {
  bool weights = false;
  bool inputs = false;  // the floats; indices are always stored
};

// The case with those numbers in place of its own.
Case with_seeded_data(Case test, Seeded seeded);

// The case's weights must be whole tensors with different names, in the graph's order.
void write_case(const Case& test, Seeded seeded, const std::string& note, const Path& path);
Case read_case(const Path& path);

}  // namespace quern
