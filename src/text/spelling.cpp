#include "text/spelling.h"

#include <array>
#include <charconv>

#include "base/utf8.h"

namespace quern {
namespace {

// Printable Latin-1 stands for itself; the other 68 bytes take the codes from 256 up, in order.
struct ByteAlphabet {
  std::array<char32_t, 256> code_of{};
  std::array<int, 256 + 68> byte_of{};

  constexpr ByteAlphabet() {
    byte_of.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of[byte] = printable ? byte : spare++;
      byte_of[code_of[byte]] = byte;
    }
  }
};
constexpr ByteAlphabet alphabet;

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const char32_t code = alphabet.code_of[static_cast<uint8_t>(byte)];
    if (code < 0x80) {
      text += byte;
    } else {
      text += static_cast<char>(0xC0 | code >> 6);
      text += static_cast<char>(0x80 | (code & 0x3F));
    }
  }
  return text;
}

std::optional<std::string> from_byte_alphabet(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto [state, size, code] = first_character(text);
    if (state != Utf8Character::State::valid || code >= alphabet.byte_of.size() ||
        alphabet.byte_of[code] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(alphabet.byte_of[code]);
    text.remove_prefix(size);
  }
  return bytes;
}

std::optional<uint8_t> byte_of_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return byte;
}

std::string unused_token(size_t id) { return "[PAD" + std::to_string(id) + "]"; }

std::string replace_all(std::string_view text, std::string_view target, std::string_view content) {
  std::string result;
  for (size_t at = text.find(target); at != std::string_view::npos; at = text.find(target)) {
    result.append(text.substr(0, at)).append(content);
    text.remove_prefix(at + target.size());
  }
  result += text;
  return result;
}

}  // namespace quern
