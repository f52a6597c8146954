// Attention with no cache, all in F32. A block of queries meets one segment of keys at a time.
#include "backends/cpu/kernels/attention_tile.h"

namespace quern::cpu {
namespace {

// A tile's rows see positions that overlap in all but a few places, and whole pages of them are scored.
constexpr int64_t position_floats = segment_tokens + 2 * page_tokens;
constexpr int64_t score_stride = segment_tokens + 16;  // so that a page's scores spread over the cache's sets

struct AttentionWorkspace {
  AttentionWorkspace(const CacheLayout& layout, uint8_t* memory)
      : scores(reinterpret_cast<float*>(memory)),
        position_scores(scores + full_attention_rows * score_stride),
        partials(position_scores + tile_rows * position_floats),
        queries(partials + 2 * full_attention_rows * layout.partial_floats()),
        position_queries(queries + full_attention_rows * layout.head_size) {}

  float* scores;
  float* position_scores;
  float* partials;  // each row's for one segment, and then its running one
  float* queries;
  float* position_queries;
};

// Adds the term for relative positions to the scores of `rows` queries from `first`, for these keys.
void add_position_scores(const FullAttention& job, int64_t head, const float* queries, int64_t first,
                         int64_t rows, Range keys, float* all_scores, const AttentionWorkspace& room) {
  const CacheLayout layout = {job.heads, job.layout.head_size};
  const Range seen = {job.length - (first + rows) + keys.begin, job.length - 1 - first + keys.end};
  const Range pages = {seen.begin / page_tokens, divide_up(seen.end, page_tokens)};
  for (int64_t page = pages.begin; page < pages.end; ++page) {
    const float* cells = job.position_pages + layout.offset(page, head);
    multiply<float>(
        rows, {queries, layout.head_size, cells, page_tokens, layout.head_size,
               room.position_scores + (page - pages.begin) * page_tokens, position_floats, false, cells});
  }
  for (int64_t row = 0; row < rows; ++row) {
    float* scores = all_scores + row * score_stride;
    const int64_t shift = job.length - 1 - (first + row) + keys.begin - pages.begin * page_tokens;
    binary(ir::Binary::Function::add, scores, room.position_scores + row * position_floats + shift, false,
           scores, keys.end - keys.begin);
  }
}

}  // namespace

void fill_page(const CacheLayout& layout, const float* keys, const float* values, int64_t count,
               float* page) {
  const int64_t stride = layout.heads * layout.head_size;
  if (count < page_tokens || layout.padded_size() != layout.head_size)
    std::fill_n(page, layout.head_total(), 0.0F);
  for (int64_t cell = 0; cell < count; ++cell) {
    for (int64_t i = 0; i < layout.head_size; ++i) page[i * page_tokens + cell] = keys[cell * stride + i];
    if (values == nullptr) continue;
    std::copy_n(values + cell * stride, layout.head_size,
                page + layout.keys_size() + cell * layout.padded_size());
  }
}

int64_t full_attention_workspace_bytes(const CacheLayout& layout) {
  return 4 * (full_attention_rows * score_stride + tile_rows * position_floats +
              2 * full_attention_rows * layout.partial_floats() + 2 * full_attention_rows * layout.head_size);
}

void attend_fully(const FullAttention& job, int64_t item, int64_t head, Range rows, uint8_t* workspace) {
  const CacheLayout& layout = job.layout;
  const int64_t size = layout.head_size;
  const AttentionWorkspace room(layout, workspace);
  const auto partial = [&](int64_t index) {
    return Partial{room.partials + index * layout.partial_floats(), layout.padded_size()};
  };
  const auto running = [&](int64_t row) { return partial(full_attention_rows + row - rows.begin); };
  const auto keys_of = [&](int64_t page) {
    return job.pages +
           layout.offset(item * divide_up(job.keys, page_tokens) + page, head / (job.heads / layout.heads));
  };
  const float scale = job.op.scale * std::numbers::log2e_v<float>;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto take = [&](const float* from, float* to) {
      binary(ir::Binary::Function::multiply, from + ((item * job.length + row) * job.heads + head) * size,
             &scale, true, to + (row - rows.begin) * size, size);
    };
    take(job.queries, room.queries);
    if (job.position_queries != nullptr) take(job.position_queries, room.position_queries);
    running(row).clear();
  }

  const auto keys_seen = [&](int64_t row) { return job.op.causal != 0 ? row + 1 : job.keys; };
  const int64_t count = rows.end - rows.begin;
  for (int64_t start = 0; start < keys_seen(rows.end - 1); start += segment_tokens) {
    const int64_t width = std::min(segment_tokens, keys_seen(rows.end - 1) - start);
    const int64_t pages = divide_up(width, page_tokens);
    // A page stays in the first-level cache for all tiles, each of which fetches a piece of the next.
    const auto for_each_page_and_tile = [&](int64_t offset, const float* after, auto visit) {
      for (int64_t page = 0; page < pages; ++page) {
        const float* cells = keys_of(start / page_tokens + page) + offset;
        const float* coming = page + 1 < pages ? keys_of(start / page_tokens + page + 1) + offset : after;
        for (int64_t row = 0; row < count; row += tile_rows) {
          visit(page, cells, coming + row / tile_rows * 1024 % layout.keys_size(), row,
                std::min<int64_t>(tile_rows, count - row));
        }
      }
    };
    const float* first_keys = keys_of(start / page_tokens);
    for_each_page_and_tile(
        0, first_keys + layout.keys_size(),
        [&](int64_t page, const float* keys, const float* coming, int64_t row, int64_t tile) {
          multiply<float>(
              tile, {room.queries + row * size, size, keys, page_tokens, size,
                     room.scores + row * score_stride + page * page_tokens, score_stride, false, coming});
        });
    for (int64_t row = 0; row < count; ++row) {
      float* scores = room.scores + row * score_stride;
      if (job.position_queries != nullptr && row % tile_rows == 0) {
        add_position_scores(job, head, room.position_queries + row * size, rows.begin + row,
                            std::min<int64_t>(tile_rows, count - row), {start, start + width}, scores, room);
      }
      weigh(scores, {0, round_up(width, lanes)}, {0, std::min(width, keys_seen(rows.begin + row) - start)},
            partial(row));
    }
    const float* next_keys = start + width < job.keys ? keys_of((start + width) / page_tokens) : first_keys;
    for_each_page_and_tile(
        layout.keys_size(), next_keys,
        [&](int64_t page, const float* values, const float* coming, int64_t row, int64_t tile) {
          multiply<float>(tile, {room.scores + row * score_stride + page * page_tokens, score_stride, values,
                                 layout.padded_size(), std::min(page_tokens, width - page * page_tokens),
                                 partial(row).values, layout.partial_floats(), page > 0, coming});
        });
    for (int64_t row = 0; row < count; ++row) running(rows.begin + row).merge(partial(row));
  }
  Writer writer(job.output);
  for (int64_t row = rows.begin; row < rows.end; ++row)
    write_head(writer, size, item * job.length + row, head, running(row));
}

}  // namespace quern::cpu
