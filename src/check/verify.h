// `quern verify`: a user's own graph and weights on a device, beside a trusted one.
#pragma once

#include <optional>

#include "base/file.h"
#include "base/reporter.h"
#include "formats/tensor_source.h"
#include "runtime/target.h"
#include "runtime/workload.h"

namespace quern {

struct VerifyOptions {
  std::optional<Path> case_file;
  int threads = 0;
};

// Gives the JSON that docs/diagnosing.md describes.
std::string verify(const Workload& workload, const TensorSource& source, const Target& device,
                   const Target& trusted, const VerifyOptions& options, const Reporter& reporter);

}  // namespace quern
