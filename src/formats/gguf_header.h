// The part of one GGUF file that comes before its tensor data.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/mapped_tensors.h"
#include "formats/metadata.h"

namespace quern::gguf {

// Each is several times what the largest published model needs.
inline constexpr uint64_t max_header_bytes = 256 << 20;
inline constexpr uint64_t max_keys = 1 << 20;
inline constexpr uint64_t max_name_bytes = 65535;
inline constexpr uint64_t max_string_bytes = 64 << 20;
inline constexpr uint64_t max_array_items = 1 << 22;

struct Header {
  Metadata metadata;
  std::vector<StoredTensor> tensors;
  uint64_t data_start = 0;  // may lie past the end of a file without tensors
};

// Errors call the file `name`.
Header parse_header(FileParts content, const std::string& name);

}  // namespace quern::gguf
