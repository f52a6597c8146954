// Facts of the GGUF format that its reader and writer share.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <variant>

#include "formats/metadata.h"

namespace quern::gguf {

static_assert(std::endian::native == std::endian::little, "numbers are copied to and from files as they are");

inline constexpr std::string_view magic = "GGUF";
inline constexpr std::string_view alignment_key = "general.alignment";
inline constexpr int64_t default_alignment = 32;

// MetadataValue lists its scalars in the order of GGUF's type numbers, where "array" sits among them.
inline constexpr uint32_t scalar_kinds = std::variant_size_v<MetadataValue> / 2;
inline constexpr uint32_t array_type = 9;

constexpr uint32_t type_of_scalar(uint32_t kind) { return kind < array_type ? kind : kind + 1; }

}  // namespace quern::gguf
