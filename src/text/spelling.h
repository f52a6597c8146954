// How vocabularies spell bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace quern {

// GPT-2's alphabet has one printable character for each byte.
std::string to_byte_alphabet(std::string_view bytes);
// Nothing if a character is not in the alphabet.
std::optional<std::string> from_byte_alphabet(std::string_view text);

// The byte that a token such as "<0x0A>" stands for.
std::optional<uint8_t> byte_of_token(std::string_view token);

// The name of a token that only fills a gap.
std::string unused_token(size_t id);

// `target` must not be empty.
std::string replace_all(std::string_view text, std::string_view target, std::string_view content);

}  // namespace quern
