// Positions, caches and attention.
#include <algorithm>
#include <cmath>

#include "backends/cpu/emit.h"

namespace quern::cpu {
namespace {

CacheLayout layout_of(StepBuilder& steps, const ir::Type& cache) {
  if (cache.in_bytes) steps.use(kit::byte_cache_row);
  return {cache.shape[1].constant, cache.columns(), cache.in_bytes};
}

// With this few tokens, threads share each token's segments, and a second step merges them.
constexpr int64_t most_split_tokens = 4;

struct AttentionOperands {
  ir::Attention op;
  CacheLayout layout;
  Operand queries, cache, positions, table_starts, page_table, sinks, output;
  int partials = no_buffer;
  std::optional<kit::KernelId> splitter;

  int64_t tokens(const Frame& frame) const { return positions.rows(frame); }
  bool split(const Frame& frame) const { return splitter && tokens(frame) <= most_split_tokens; }
  int64_t tokens_per_unit(const Frame& frame) const {
    return std::clamp<int64_t>(tokens(frame) / 8, 1, most_attention_tokens);
  }
  int64_t segments(const Frame& frame) const {
    return divide_up(page_table.rows(frame) * ir::page_tokens, segment_tokens);
  }

  Attention job(const Frame& frame) const {
    return {op,
            layout,
            queries.rows_per_outer,
            queries.row(frame),
            frame.at<const uint16_t>(cache.buffer),
            positions.indices(frame),
            table_starts.indices(frame),
            page_table.indices(frame),
            output.activations(frame),
            frame.at<float>(partials),
            segments(frame),
            frame.at<float>(sinks.buffer)};
  }

  Work work(const Frame& frame) const {
    const int64_t cost = tokens(frame) * 2 * layout.offset(page_table.rows(frame), 0);
    if (split(frame))
      return {tokens(frame) * layout.heads * segments(frame), cost, INT64_MAX, splitter.value_or(-1)};
    return {divide_up(tokens(frame), tokens_per_unit(frame)) * layout.heads, cost, 1};
  }

  void run(const Frame& frame, Range units, uint8_t* workspace) const {
    const Attention a = job(frame);
    const int64_t size = tokens_per_unit(frame);
    const int64_t groups = divide_up(tokens(frame), size);
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      if (split(frame)) {
        const int64_t head = unit / a.segments;
        attend_segment(a, head % a.layout.heads, head / a.layout.heads, unit % a.segments, workspace);
      } else {
        const int64_t first = (groups - 1 - unit % groups) * size;  // later tokens take longer, so go first
        attend(a, unit / groups, {first, std::min(first + size, tokens(frame))}, workspace);
      }
    }
  }
};

// Adds a step that copies [items, length, heads, size] into pages, and returns their buffer.
int emit_pages(StepBuilder& steps, ir::Id keys_id, ir::Id values_id) {
  const ir::Type& type = steps.graph()[keys_id].type;
  const ir::Dim items = type.rank() == 4 ? type.shape[0] : 1;
  const ir::Dim length = type.shape.end()[-3];
  const CacheLayout layout = {type.shape.end()[-2].constant, type.columns()};
  const auto pages = [=](ir::Sizes sizes) { return divide_up(length.at(sizes), ir::page_tokens); };
  const auto bytes = [=](ir::Sizes sizes) { return 4 * layout.offset(items.at(sizes) * pages(sizes), 0); };
  steps.use("full_attention.pack");
  const Operand keys = steps.read(keys_id);
  const Operand values = steps.read(values_id);
  const int buffer = steps.new_scratch(bytes);
  steps.add({.work =
                 [=](const Frame& frame) {
                   return Work{items.at(frame.sizes) * pages(frame.sizes) * layout.heads,
                               4 * bytes(frame.sizes)};
                 },
             .run =
                 [=](const Frame& frame, Range units, uint8_t*) {
                   for (int64_t unit = units.begin; unit < units.end; ++unit) {
                     const int64_t page = unit / layout.heads;
                     const int64_t first = page % pages(frame.sizes) * ir::page_tokens;
                     const int64_t row =
                         (page / pages(frame.sizes) * length.at(frame.sizes) + first) * layout.heads +
                         unit % layout.heads;
                     fill_page(layout, keys.row(frame, row),
                               values_id == ir::no_value ? nullptr : values.row(frame, row),
                               std::min(ir::page_tokens, length.at(frame.sizes) - first),
                               frame.at<float>(buffer) + layout.offset(page, unit % layout.heads));
                   }
                 }});
  return buffer;
}

}  // namespace

void emit(const Site& site, const ir::Rotations& op) {
  const Operand positions = site.steps.read(site.in[0]);
  const Operand y = site.steps.write(site.id);
  site.steps.add_for_rows(y, 64 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    float* pair = y.row(frame, row);
    for (const double frequency : op.frequencies) {
      // As a float, an angle 100,000 positions in would be off by 0.004.
      const double angle = positions.indices(frame)[row] * frequency;
      *pair++ = static_cast<float>(std::cos(angle));
      *pair++ = static_cast<float>(std::sin(angle));
    }
  });
}

void emit(const Site& site, const ir::Rope& /*op*/) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand rotations = site.steps.read(site.in[1]);
  const Operand y = site.steps.write(site.id);
  const int64_t heads = x.rows_per_outer;
  site.steps.add_for_rows(rotations, 4 * heads * x.columns, [=](const Frame& frame, int64_t token, uint8_t*) {
    rotate(x.row(frame, token * heads), rotations.row(frame, token), rotations.columns,
           y.row(frame, token * heads), heads, x.columns);
  });
}

void emit(const Site& site, const ir::KvWrite& /*op*/) {
  const Operand keys = site.steps.read(site.in[1]);
  const Operand values = site.steps.read(site.in[2]);
  const Operand slots = site.steps.read(site.in[3]);
  const Operand cache = site.steps.change(site.in[0]);
  site.steps.alias(site.id, site.in[0]);
  const CacheLayout layout = layout_of(site.steps, site.type(0));
  // A unit is a head: neighbouring tokens' keys share cache lines, and a later token may overwrite an
  // earlier.
  site.steps.add(
      {.work = [=](const Frame& frame) { return Work{layout.heads, keys.rows(frame) * keys.columns * 16}; },
       .run =
           [=](const Frame& frame, Range heads, uint8_t*) {
             const CacheWrite write = {layout, frame.at<uint16_t>(cache.buffer), keys.row(frame),
                                       values.row(frame), slots.indices(frame)};
             for (int64_t head = heads.begin; head < heads.end; ++head)
               write_cache(write, head, {0, slots.rows(frame)});
           }});
}

void emit(const Site& site, const ir::Attention& op) {
  StepBuilder& steps = site.steps;
  AttentionOperands a = {op, layout_of(steps, site.type(1))};
  const auto merger = steps.switches().usable("attention.merge");
  if (merger) a.splitter = steps.switches().usable("attention.split");
  if (a.splitter) steps.use(*a.splitter);
  a.queries = steps.read(site.in[0]);
  a.cache = steps.read(site.in[1]);
  a.positions = steps.read(site.in[2]);
  a.table_starts = steps.read(site.in[3]);
  a.page_table = steps.read(site.in[4]);
  a.sinks = steps.read(site.in.size() == 6 ? site.in[5] : ir::no_value);
  a.output = steps.write(site.id, a.cache.columns % strip_rows == 0);
  const int64_t heads = a.queries.rows_per_outer;
  const int64_t partial_bytes = 4 * a.layout.partial_floats();
  a.partials = steps.new_scratch([=](ir::Sizes sizes) {
    return std::min(a.tokens({sizes}), most_split_tokens) * heads * a.segments({sizes}) * partial_bytes;
  });
  const kit::Access access = steps.access();
  steps.add(
      {.work = [=](const Frame& frame) { return a.work(frame); },
       .run = [=](const Frame& frame, Range units, uint8_t* workspace) { a.run(frame, units, workspace); },
       .workspace_bytes = attention_workspace_bytes(a.layout, heads)});

  if (!merger || !a.splitter) return;
  steps.use(*merger);
  steps.access() = access;
  steps.add({.work =
                 [=](const Frame& frame) {
                   const int64_t units = a.split(frame) ? a.tokens(frame) * heads : 0;
                   return Work{units, units * a.segments(frame) * partial_bytes / 2};
                 },
             .run = [=](const Frame& frame, Range units,
                        uint8_t* workspace) { merge_segments(a.job(frame), units, workspace); },
             .workspace_bytes = partial_bytes});
}

void emit(const Site& site, const ir::FullAttention& op) {
  StepBuilder& steps = site.steps;
  const bool relative = site.in.size() == 5;
  const int pages = emit_pages(steps, site.in[1], site.in[2]);
  const int position_pages = relative ? emit_pages(steps, site.in[4], ir::no_value) : no_buffer;
  steps.use("full_attention.tile");
  steps.access().reads = relative ? std::vector{pages, position_pages} : std::vector{pages};

  const ir::Shape& shape = site.type(0).shape;
  const ir::Dim items = shape.size() == 4 ? shape[0] : 1;
  const ir::Dim length = shape.end()[-3];
  const ir::Dim keys = site.type(1).shape.end()[-3];
  const int64_t heads = shape.end()[-2].constant;
  const CacheLayout layout = {site.type(1).shape.end()[-2].constant, shape.back().constant};
  const Operand queries = steps.read(site.in[0]);
  const Operand position_queries = steps.read(relative ? site.in[3] : ir::no_value);
  const Operand y = steps.write(site.id, layout.head_size % strip_rows == 0);
  const auto blocks = [=](const Frame& frame) {
    return divide_up(length.at(frame.sizes), full_attention_rows);
  };
  steps.add({.work =
                 [=](const Frame& frame) {
                   const int64_t units = items.at(frame.sizes) * heads * blocks(frame);
                   return Work{
                       units,
                       std::min<int64_t>(units, 1 << 24) * keys.at(frame.sizes) * layout.head_size * 64, 1};
                 },
             .run =
                 [=](const Frame& frame, Range units, uint8_t* workspace) {
                   const FullAttention job = {op,
                                              layout,
                                              heads,
                                              length.at(frame.sizes),
                                              keys.at(frame.sizes),
                                              queries.row(frame),
                                              frame.at<float>(pages),
                                              frame.at<float>(position_queries.buffer),
                                              frame.at<float>(position_pages),
                                              y.activations(frame)};
                   for (int64_t unit = units.begin; unit < units.end; ++unit) {
                     const int64_t head = unit / blocks(frame);
                     const int64_t first = unit % blocks(frame) * full_attention_rows;
                     attend_fully(job, head / heads, head % heads,
                                  {first, std::min(first + full_attention_rows, job.length)}, workspace);
                   }
                 },
             .workspace_bytes = full_attention_workspace_bytes(layout)});
}

}  // namespace quern::cpu
