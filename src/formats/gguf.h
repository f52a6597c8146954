#pragma once

#include <memory>
#include <vector>

#include "base/file.h"
#include "formats/tensor_source.h"

namespace quern {

// Maps a little-endian GGUF file of version 2 or 3. Any shard of a split file opens them all, with the first
// shard's metadata. Tensors of a type that quern lacks are listed without a format.
std::shared_ptr<const TensorSource> open_gguf(const Path& path);

// The files that open_gguf reads.
std::vector<Path> gguf_files(const Path& path);

}  // namespace quern
