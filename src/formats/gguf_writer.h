#pragma once

#include "base/file.h"
#include "base/reporter.h"
#include "formats/tensor_source.h"

namespace quern {

// Writes one GGUF file of version 3, whole or not at all; `path` may be the file that `source` reads. Rows
// are read on `threads` threads, a few megabytes each at a time. Progress counts bytes of tensor data.
void write_gguf(const TensorSource& source, const Path& path, int threads, const Reporter& reporter);

}  // namespace quern
