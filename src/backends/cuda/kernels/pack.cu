// Between the file's layout and units. Neither direction is hot, so both read the descriptor at run time.
#include "backends/cuda/kernels/field_unit.cuh"

namespace quern::cuda {
namespace {

__device__ uint32_t half_at(const uint8_t* bytes) { return bytes[0] | bytes[1] << 8; }
__device__ float value_of(uint32_t half) {
  return __half2float(__ushort_as_half(static_cast<uint16_t>(half)));
}

// One place of a row in file layout. Past the matrix's edge, everything is 0.
struct FilePlace {
  const Format& format;
  const uint8_t* block;
  int code;

  __device__ uint32_t field(BitField bits) const {
    return block == nullptr ? 0 : block[bits.byte_of(code)] >> bits.shift_of(code) & bits.mask();
  }
  __device__ uint32_t half(int offset) const {
    return block == nullptr || offset < 0 ? 0 : half_at(block + offset);
  }
  __device__ uint32_t low() const {
    return !format.quantised() ? half(0) : field(format.low) ^ (format.low.bits == 8 ? 0x80 : 0);
  }
  __device__ uint32_t signed_scale() const {
    return (block == nullptr ? 0 : block[format.scales.offset + code / 16]) ^ 0x80;
  }

  // The scale's byte, and above it the minimum's. The first four groups' are the low six bits of a byte each;
  // the others' have their top two bits there too, and their low four in the last four bytes.
  __device__ uint32_t six_bit_pair() const {
    if (block == nullptr) return 0;
    const uint8_t* bytes = block + format.scales.offset + code / 32 % 4;
    if (code < 128) return (bytes[0] & 63) | (bytes[4] & 63) << 8;
    return ((bytes[8] & 15) | bytes[0] >> 6 << 4) | (bytes[8] >> 4 | bytes[4] >> 6 << 4) << 8;
  }
};

__device__ int column_of(int lane, int r) { return lane % 4 * 16 + r / 2 * 2; }

__device__ void pack_lane(const Format& format, const Matrix& shape, const uint8_t* rows, int64_t row_count,
                          int64_t tile, int unit, int lane, uint8_t* target) {
  const auto at = [&](int which_row, int offset) {
    const int64_t row = tile * tile_rows + lane / 4 + 8 * which_row;
    const int64_t column = int64_t{unit} * unit_columns + offset;
    const bool inside = row < row_count && column < shape.columns;
    return FilePlace{format, inside ? rows + format.bytes_for(row * shape.columns + column) : nullptr,
                     static_cast<int>(column % format.block_values)};
  };
  auto* words = reinterpret_cast<uint32_t*>(target + unit_offset(format, unit));
  const auto write_plane = [&](int bits, uint32_t* plane, auto code) {
    for (int word = 0; word < bits; ++word) {
      uint32_t packed = 0;
      for (int r = 0; r < 16; ++r) {
        if (word_of(bits, r) != word) continue;
        packed |= (code(at(r % 2, column_of(lane, r))) | code(at(r % 2, column_of(lane, r) + 1)) << 16)
                  << bit_of(bits, r);
      }
      plane[word_place(bits, lane, word)] = packed;
    }
  };
  write_plane(low_bits(format), words, [](const FilePlace& place) { return place.low(); });
  write_plane(format.high.bits, words + high_offset(format) / 4,
              [](const FilePlace& place) { return place.field(place.format.high); });
  if (lane % 4 != 0 || !format.quantised()) return;

  uint32_t* scales = words + (scales_offset(format) + lane / 4 * scale_bytes(format)) / 4;
  const auto both_rows = [&](int column, int field) {
    return at(0, column).half(field) | at(1, column).half(field) << 16;
  };
  for (int block = 0, offset = 0; block < 2; ++block, offset += 32) {
    if (format.group_scales == GroupScales::six_bit_pairs) {
      scales[block] = at(0, offset).six_bit_pair() | at(1, offset).six_bit_pair() << 16;
    } else if (format.group_scales == GroupScales::signed_bytes) {
      scales[block] = at(0, offset).signed_scale() | at(1, offset).signed_scale() << 8 |
                      at(0, offset + 16).signed_scale() << 16 | at(1, offset + 16).signed_scale() << 24;
    } else if (format.has_minimum()) {
      scales[2 * block] = both_rows(offset, format.scale_offset);
      scales[2 * block + 1] = both_rows(offset, format.minimum_offset);
    } else {
      scales[block] = both_rows(offset, format.scale_offset);
    }
  }
  if (!has_shared_scales(format) || unit % chunk_units(format) != 0) return;
  uint32_t* shared = words + (shared_scales_offset(format) + lane / 4 * shared_scale_bytes(format)) / 4;
  shared[0] = both_rows(0, format.scale_offset);
  // These formats subtract their minimum, so its sign is turned.
  if (format.has_minimum()) shared[1] = both_rows(0, format.minimum_offset) ^ 0x80008000;
}

// Exactly, unlike Unit::decode().
__device__ float value_at(const Format& format, const Matrix& matrix, int64_t row, int64_t column) {
  if (!matrix.packed()) return reinterpret_cast<const float*>(matrix.data)[row * matrix.columns + column];
  const uint8_t* tile = matrix.data + row / tile_rows * matrix.tile_bytes;
  if (matrix.format >= plain_formats) {
    float value = 0;
    with_index<plain_formats, format::all.size()>(matrix.format, [&](auto index) {
      value =
          Sixteen::read<decltype(index)::value>(matrix, tile, row % tile_rows, column / 16 * 16)[column % 16];
    });
    return value;
  }
  const int64_t unit = column / unit_columns;
  const uint8_t* start = tile + unit_offset(format, unit);
  const int k = static_cast<int>(column % unit_columns);
  const int pair = static_cast<int>(row % 8);
  const int which = static_cast<int>(row / 8 % 2);
  const int r = k % 16 / 2 * 2 + which;
  const auto field = [&](int offset, int bits) -> uint32_t {
    if (bits == 0) return 0;
    const uint32_t word = reinterpret_cast<const uint32_t*>(
        start + offset)[word_place(bits, 4 * pair + k / 16, word_of(bits, r))];
    return word >> (bit_of(bits, r) + k % 2 * 16) & ((1U << bits) - 1);
  };
  const uint32_t code = field(0, low_bits(format)) | field(high_offset(format), format.high.bits)
                                                         << format.low.bits;
  if (!format.quantised())
    return format.encoding == Encoding::f16 ? value_of(code) : __uint_as_float(code << 16);

  const auto level = static_cast<float>(format.has_levels() ? format.levels[code]
                                                            : static_cast<int>(code) - stored_zero(format));
  const uint8_t* scales = start + scales_offset(format) + pair * scale_bytes(format);
  const uint8_t* shared = tile + unit / chunk_units(format) * chunk_bytes(format) +
                          shared_scales_offset(format) + pair * shared_scale_bytes(format);
  const auto half = [&](const uint8_t* words, int word) {
    return value_of(half_at(words + 4 * word + 2 * which));
  };
  const int block = k / 32;
  if (format.group_scales == GroupScales::six_bit_pairs) {
    const uint8_t* both = scales + 4 * block + 2 * which;
    return half(shared, 0) * both[0] * level + half(shared, 1) * both[1];
  }
  if (format.group_scales == GroupScales::signed_bytes) {
    const int scale = scales[k / 16 * 2 + which] - 128;
    return half(shared, 0) * scale * level;
  }
  return format.has_minimum() ? half(scales, 2 * block) * level + half(scales, 2 * block + 1)
                              : half(scales, block) * level;
}

}  // namespace

void pack(const Queue& queue, const Format& format, const Matrix& shape, const uint8_t* rows,
          int64_t row_count, uint8_t* tiles) {
  if (!format.is_plain()) {
    const int64_t blocks = shape.tile_bytes / tile_rows / format.block_bytes;
    const int64_t row_bytes = format.bytes_for(shape.columns);
    return for_each(queue, blocks_for(row_count, tile_rows) * blocks * tile_rows, [=] __device__(int64_t i) {
      const auto place = static_cast<int>(split_off(i, tile_rows));
      const int64_t start = split_off(i, blocks) * format.block_bytes;
      const int64_t row = i * tile_rows + place;
      uint8_t* target = tiles + i * shape.tile_bytes + start * tile_rows;
      for (int offset = 0, size = 0; offset < format.block_bytes; offset += size) {
        size = field_bytes(format, offset);
        for (int byte = 0; byte < size; ++byte) {
          target[offset * tile_rows + place * size + byte] =
              row < row_count && start < row_bytes ? rows[row * row_bytes + start + offset + byte] : 0;
        }
      }
    });
  }
  for_each(queue, blocks_for(row_count, tile_rows) * shape.units * 32, [=] __device__(int64_t i) {
    const auto lane = static_cast<int>(split_off(i, 32));
    const auto unit = static_cast<int>(split_off(i, shape.units));
    pack_lane(format, shape, rows, row_count, i, unit, lane, tiles + i * shape.tile_bytes);
  });
}

void gather_weight(const Queue& queue, const Format& format, const Matrix& table, const int32_t* indices,
                   int64_t count, float* y) {
  for_each(queue, count * table.columns, [=] __device__(int64_t i) {
    int64_t row = i;
    const int64_t column = split_off(row, table.columns);
    y[i] = value_at(format, table, indices[row], column);
  });
}

}  // namespace quern::cuda
