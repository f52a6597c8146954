// Tiled attention over a paged F16 cache. The query heads that share a KV head are rows of one small matrix,
// in decoding too. Keys lie transposed, so scores and weighted values come from the same product kernel.
#include <cmath>

#include "backends/cpu/kernels/attention_tile.h"
#include "base/half.h"

namespace quern::cpu {
namespace {

// Where no instruction reads F16, many rows share a segment's pages as floats. The sums are the same.
#ifdef __wasm__
constexpr bool widens_halves = true;
#else
constexpr bool widens_halves = false;
#endif

int64_t widened_floats(const CacheLayout& layout) {
  return widens_halves || layout.in_bytes ? segment_tokens / page_tokens * layout.head_total() : 0;
}

void widen_bytes(const CacheLayout& layout, const uint16_t* page, float* target) {
  const auto* codes = reinterpret_cast<const uint8_t*>(page);
  const auto* scales = reinterpret_cast<const float*>(codes + layout.head_total());
  const auto widen = [&](int64_t i, F32 scale) {
    store(target + i, to_float(as<I32>(load_u8(codes + i)) - 128) * scale);
  };
  for (int64_t i = 0; i < layout.keys_size(); i += lanes)
    widen(i, load(scales + i / (block_columns * page_tokens) * page_tokens + i % page_tokens));
  for (int64_t i = layout.keys_size(); i < layout.head_total(); i += lanes)
    widen(i, splat(scales[i / block_columns]));
}

// Gives the scale. The codes lie `stride` apart.
float round_to_bytes(const float* x, uint8_t* codes, int64_t stride) {
  uint32_t largest = 0;  // as bits, NaN is the largest of all
  for (int i = 0; i < block_columns; ++i) largest = std::max(largest, as<uint32_t>(x[i]) & 0x7FFFFFFF);
  const float inverse = 127 / std::max(as<float>(largest), 1e-36F);
  for (int i = 0; i < block_columns; ++i)
    codes[i * stride] = static_cast<uint8_t>(as<uint32_t>(x[i] * inverse + 0x1.8p23F) + 128);
  return as<float>(largest) / 127;
}

// The query heads of one KV head, for tokens of one sequence: row = token x group + head.
class QueryRows {
 public:
  QueryRows(const Attention& job, int64_t kv_head, Range tokens, uint8_t* workspace)
      : job_(job),
        kv_head_(kv_head),
        first_token_(tokens.begin),
        group_(job.group()),
        count_((tokens.end - tokens.begin) * group_),
        widened_(reinterpret_cast<float*>(workspace)),
        scores_(widened_ + widened_floats(job.layout)),
        partials_(scores_ + tile_rows * segment_tokens),
        queries_(partials_ + (tile_rows + count_) * job.layout.partial_floats()) {
    const int64_t width = group_ * job.layout.head_size;
    const float scale = job.op.scale * std::numbers::log2e_v<float>;
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      binary(ir::Binary::Function::multiply, job.queries + (token * job.layout.heads + kv_head) * width,
             &scale, true, queries_ + (token - tokens.begin) * width, width);
    }
  }

  static int64_t workspace_floats(const CacheLayout& layout, int64_t rows) {
    return widened_floats(layout) + tile_rows * segment_tokens +
           (tile_rows + rows) * layout.partial_floats() + rows * layout.head_size;
  }

  int64_t count() const { return count_; }
  int64_t token(int64_t row) const { return first_token_ + row / group_; }
  int64_t head(int64_t row) const { return kv_head_ * group_ + row % group_; }
  Partial running(int64_t row) const { return partial(tile_rows + row); }

  // Calls take(row, partial) for each row of each tile that sees some of this segment.
  void attend(int64_t segment, auto take) const {
    const CacheLayout& layout = job_.layout;
    const int32_t* table =
        job_.page_table + job_.table_starts[first_token_] + segment * segment_tokens / page_tokens;
    const auto stored = [&](int64_t page) { return job_.cache + layout.offset(table[page], kv_head_); };
    const auto take_tiles = [&](auto keys) {
      for (int64_t first = 0; first < count_; first += tile_rows) {
        const int64_t rows = std::min<int64_t>(tile_rows, count_ - first);
        if (!attend_tile(first, rows, segment * segment_tokens, keys)) continue;
        for (int64_t row = 0; row < rows; ++row) take(first + row, partial(row));
      }
    };
    if (layout.in_bytes || (widens_halves && count_ > 2 * tile_rows)) {
      std::array<bool, segment_tokens / page_tokens> is_widened = {};
      const auto widened = [&](int64_t page) {
        float* target = widened_ + page * layout.head_total();
        if (std::exchange(is_widened[page], true)) return target;
        const uint16_t* cells = stored(page);
        if (layout.in_bytes) widen_bytes(layout, cells, target);
        for (int64_t i = 0; !layout.in_bytes && i < layout.head_total(); i += lanes)
          store(target + i, load_f16(cells + i));
        return target;
      };
      return take_tiles(widened);
    }
    take_tiles(stored);
  }

 private:
  Partial partial(int64_t index) const {
    return {partials_ + index * job_.layout.partial_floats(), job_.layout.padded_size()};
  }

  // keys(page) gives a page of the segment, in which values follow keys.
  bool attend_tile(int64_t first_row, int64_t rows, int64_t start, auto keys) const {
    using Cell = std::remove_cvref_t<decltype(*keys(0))>;
    const CacheLayout& layout = job_.layout;
    Range seen[tile_rows];  // counted from the segment's start
    Range any = {segment_tokens, 0};
    int64_t last_position = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t position = job_.positions[token(first_row + row)];
      seen[row] = {std::max<int64_t>(job_.op.first_seen(position) - start, 0),
                   std::min(position + 1 - start, segment_tokens)};
      if (seen[row].begin >= seen[row].end) continue;
      any = {std::min(any.begin, seen[row].begin), std::max(any.end, seen[row].end)};
      last_position = std::max(last_position, position);
    }
    if (any.begin >= any.end) return false;

    const auto values = [&](int64_t page) { return keys(page) + layout.keys_size(); };
    const Range pages = {any.begin / page_tokens, divide_up(any.end, page_tokens)};
    for (int64_t page = pages.begin; page < pages.end; ++page) {
      multiply<Cell>(rows, {queries_ + first_row * layout.head_size, layout.head_size, keys(page),
                            page_tokens, layout.head_size, scores_ + page * page_tokens, segment_tokens,
                            false, page + 1 < pages.end ? keys(page + 1) : values(pages.begin)});
    }
    const Range span = {any.begin - any.begin % lanes, round_up(any.end, lanes)};
    const float cap = job_.op.cap * std::numbers::log2e_v<float>;
    for (int64_t row = 0; row < rows; ++row) {
      float* scores = scores_ + row * segment_tokens;
      for (int64_t i = span.begin; cap != 0 && i < span.end; i += lanes)
        store(scores + i, tanh(load(scores + i) * (1 / cap)) * cap);
      weigh(scores, span, seen[row], partial(row));
    }

    // Only cells that some row sees are read: the others may hold anything.
    const bool tiles_follow = first_row + rows < count_;
    const int64_t next_page =
        can_prefetch && !layout.in_bytes && !tiles_follow && start + any.end <= last_position ? pages.end
                                                                                              : pages.begin;
    for (int64_t page = pages.begin; page < pages.end; ++page) {
      const Range cells = {std::max(any.begin, page * page_tokens),
                           std::min(any.end, (page + 1) * page_tokens)};
      multiply<Cell>(rows, {scores_ + cells.begin, segment_tokens,
                            values(page) + cells.begin % page_tokens * layout.padded_size(),
                            layout.padded_size(), cells.end - cells.begin, partials_, layout.partial_floats(),
                            page > pages.begin, page + 1 < pages.end ? values(page + 1) : keys(next_page)});
    }
    return true;
  }

  const Attention& job_;
  int64_t kv_head_;
  int64_t first_token_;
  int64_t group_;
  int64_t count_;
  float* widened_;
  float* scores_;
  float* partials_;  // a tile's, and then each row's running one
  float* queries_;
};

Range segments_seen(const Attention& job, int64_t token) {
  const int64_t position = job.positions[token];
  if (position < 0) return {};
  return {job.op.first_seen(position) / segment_tokens, position / segment_tokens + 1};
}

Partial stored_partial(const Attention& job, int64_t token, int64_t head, int64_t segment) {
  return {job.partials + ((token * job.heads + head) * job.segments + segment) * job.layout.partial_floats(),
          job.layout.padded_size()};
}

void finish_head(const Attention& job, Writer& writer, int64_t token, int64_t head, const Partial& partial) {
  if (job.sinks != nullptr && partial.total() != 0)
    partial.total() += std::exp2(job.sinks[head] * std::numbers::log2e_v<float> - partial.highest());
  write_head(writer, job.layout.head_size, token, head, partial);
}

void attend_sequence(const Attention& job, int64_t kv_head, Range tokens, uint8_t* workspace) {
  const QueryRows rows(job, kv_head, tokens, workspace);
  Range segments = {INT64_MAX, 0};
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Range seen = segments_seen(job, token);
    segments = {std::min(segments.begin, seen.begin), std::max(segments.end, seen.end)};
  }
  for (int64_t row = 0; row < rows.count(); ++row) rows.running(row).clear();
  for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
    rows.attend(segment, [&](int64_t row, const Partial& partial) { rows.running(row).merge(partial); });
  }
  Writer writer(job.output);
  for (int64_t row = 0; row < rows.count(); ++row) {
    finish_head(job, writer, rows.token(row), rows.head(row), rows.running(row));
  }
}

QUERN_INLINE F32 saturated(F32 x) { return max(splat(-largest_f16), min(splat(largest_f16), x)); }

}  // namespace

int64_t attention_workspace_bytes(const CacheLayout& layout, int64_t heads) {
  return QueryRows::workspace_floats(layout, most_attention_tokens * heads / layout.heads) *
         static_cast<int64_t>(sizeof(float));
}

void attend(const Attention& job, int64_t kv_head, Range tokens, uint8_t* workspace) {
  // Tokens share a tile only if they follow one another or are at one position, so that every cell between
  // theirs has been written.
  for (int64_t first = tokens.begin, end = first + 1; first < tokens.end; ++end) {
    if (end < tokens.end && job.table_starts[end] == job.table_starts[first] &&
        static_cast<uint64_t>(int64_t{job.positions[end]} - job.positions[end - 1]) <= 1) {
      continue;
    }
    attend_sequence(job, kv_head, {first, end}, workspace);
    first = end;
  }
}

void attend_segment(const Attention& job, int64_t kv_head, int64_t token, int64_t segment,
                    uint8_t* workspace) {
  const QueryRows rows(job, kv_head, {token, token + 1}, workspace);
  rows.attend(segment, [&](int64_t row, const Partial& partial) {
    std::copy_n(partial.values, partial.size + 2, stored_partial(job, token, rows.head(row), segment).values);
  });
}

void merge_segments(const Attention& job, Range rows, uint8_t* workspace) {
  const Partial merged = {reinterpret_cast<float*>(workspace), job.layout.padded_size()};
  Writer writer(job.output);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t token = row / job.heads;
    const Range segments = segments_seen(job, token);
    merged.clear();
    for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
      merged.merge(stored_partial(job, token, row % job.heads, segment));
    }
    finish_head(job, writer, token, row % job.heads, merged);
  }
}

void write_cache(const CacheWrite& write, int64_t head, Range tokens) {
  const CacheLayout layout = write.layout;
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const int64_t cell = write.slots[token] % page_tokens;
    uint16_t* keys = write.cache + layout.offset(write.slots[token] / page_tokens, head);
    if (layout.in_bytes) {
      auto* codes = reinterpret_cast<uint8_t*>(keys);
      auto* scales = reinterpret_cast<float*>(codes + layout.head_total());
      for (int64_t i = 0; i < layout.head_size; i += block_columns) {
        const int64_t at = (token * layout.heads + head) * layout.head_size + i;
        const int64_t value = layout.keys_size() + cell * layout.head_size + i;
        scales[i / block_columns * page_tokens + cell] =
            round_to_bytes(write.keys + at, codes + i * page_tokens + cell, page_tokens);
        scales[value / block_columns] = round_to_bytes(write.values + at, codes + value, 1);
      }
      continue;
    }
    uint16_t* values = keys + layout.keys_size() + cell * layout.padded_size();
    for (int64_t i = 0; i < layout.head_size; i += lanes) {
      const int64_t at = (token * layout.heads + head) * layout.head_size + i;
      const int64_t left = layout.head_size - i;
      store_f16(values + i, saturated(load_some(write.values + at, left)));
      uint16_t halves[lanes];
      store_f16(halves, saturated(load_some(write.keys + at, left)));
      for (int64_t lane = 0; lane < std::min<int64_t>(lanes, left); ++lane) {
        keys[(i + lane) * page_tokens + cell] = halves[lane];
      }
    }
  }
}

}  // namespace quern::cpu
