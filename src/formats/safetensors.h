#pragma once

#include <memory>
#include <vector>

#include "base/file.h"
#include "formats/tensor_source.h"

namespace quern {

// The two parts of a checkpoint's MXFP4 weight are in this format. It can be read, and not decoded.
inline constexpr Format undecoded_bytes{.name = "U8", .block_values = 1, .block_bytes = 1};

// Maps one safetensors file, or a folder's model.safetensors, or else the shards that its
// model.safetensors.index.json names. Tensors come in file order. Of the rest, only F32, F16 and BF16 ones
// have a format.
std::shared_ptr<const TensorSource> open_safetensors(const Path& file_or_folder);

// The files that open_safetensors reads in a folder, the index among them.
std::vector<Path> safetensors_files(const Path& folder);

}  // namespace quern
