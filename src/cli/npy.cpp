#include "cli/npy.h"

#include <fmt/core.h>

#include <bit>

#include "base/numbers.h"

namespace quern::cli {

// Version 1.0: a signature, a 16-bit length, and a dictionary padded to 64 bytes.
void write_npy_header(AtomicFile& file, size_t rows, size_t columns) {
  static_assert(std::endian::native == std::endian::little);
  std::string header("\x93NUMPY\1\0??", 10);
  header += fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  header.resize(round_up(std::ssize(header) + 1, 64), ' ');
  header.back() = '\n';
  store_unaligned(&header[8], static_cast<uint16_t>(header.size() - 10));
  file.write(header);
}

void write_npy_rows(AtomicFile& file, std::span<const float> values) {
  file.write({reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()});
}

}  // namespace quern::cli
