// NumPy's file format.
#pragma once

#include <cstddef>
#include <span>

#include "base/file.h"

namespace quern::cli {

// Of a float32 matrix, whose rows follow.
void write_npy_header(AtomicFile& file, size_t rows, size_t columns);
void write_npy_rows(AtomicFile& file, std::span<const float> values);

}  // namespace quern::cli
