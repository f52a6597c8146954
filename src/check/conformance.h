// `quern check`: the whole suite on some devices, as the JSON that docs/diagnosing.md describes.
#pragma once

#include <optional>

#include "base/file.h"
#include "base/reporter.h"
#include "runtime/target.h"

namespace quern {

struct CheckOptions {
  std::string op;       // empty for all; otherwise a full name, or its start up to a dot
  std::string formats;  // with commas between them; empty for all
  std::optional<Path> case_file;
  int threads = 0;
  uint32_t seed = 0;
};

// Each target is checked by its first device alone.
std::string check_results(std::span<const Target> targets, const Target& reference,
                          const CheckOptions& options, const Reporter& reporter);
std::string check_speed(std::span<const Target> targets, const CheckOptions& options,
                        const Reporter& reporter);
std::string list_kernels(std::span<const Target> targets);

}  // namespace quern
