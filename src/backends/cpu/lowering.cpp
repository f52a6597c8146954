// The steps for each op. An op with no overload of emit() is refused, so the two cannot disagree.
#include "backends/cpu/lowering.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/step_builder.h"

namespace quern::cpu {
namespace {

using ir::Id;
using ir::no_value;

struct Site {
  StepBuilder& steps;
  Id id;
  const std::vector<Id>& in;
};

// These have their place before any step runs.
template <class T>
  requires std::same_as<T, ir::Input> || std::same_as<T, ir::Weight> || std::same_as<T, ir::Constant> ||
           std::same_as<T, ir::KvCache>
void emit(const Site& /*site*/, const T& /*op*/) {}

void emit(const Site& site, const ir::Reshape& /*op*/) { site.steps.alias(site.id, site.in[0]); }

void emit_product(StepBuilder& steps, Id id, const kit::FusedProduct& fused) {
  const Operand x = steps.read_input(fused);
  const MatrixOperand weight = steps.read_matrix(fused.weight);
  const MatrixOperand multiplier = steps.read_matrix(fused.multiplier);
  const Operand bias = steps.read(fused.bias);
  const Operand residual = steps.read(fused.residual);
  const Operand y = steps.write(id, true);
  const int64_t strips = weight.shape.strips();
  const int64_t strip_bytes = weight.shape.strip_bytes();
  const int64_t bytes = strips * strip_bytes * (fused.multiplier == no_value ? 1 : 2);
  steps.add({.work =
                 [=](const Frame& frame) {
                   const int64_t rows = x.rows(frame);
                   return Work{strips * divide_up(rows, product_group_rows), bytes * divide_up(rows, 8),
                               rows < 8 ? strips : strips_per_pass};
                 },
             .run =
                 [=, activation = fused.activation](const Frame& frame, Range units, uint8_t* workspace) {
                   run_product({x.activations(frame), weight.matrix(frame), multiplier.matrix(frame),
                                frame.at<float>(bias.buffer), activation, frame.at<float>(residual.buffer),
                                y.activations(frame)},
                               units, workspace);
                 },
             .weights =
                 [=](const Frame& frame, Range units) {
                   const int64_t first = units.begin % strips;
                   const int64_t count =
                       std::min(units.end - units.begin, weight.shape.rows / strip_rows - first);
                   return std::span(weight.matrix(frame).data + first * strip_bytes, count * strip_bytes);
                 },
             .workspace_bytes = product_workspace_bytes(weight.shape, multiplier.shape)});
}

void emit(const Site& site, const ir::Matmul& /*op*/) {
  emit_product(site.steps, site.id, {site.in[0], site.in[1]});
}

void emit(const Site& site, const ir::Unary& op) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand y = site.steps.write(site.id);
  site.steps.add_for_rows(y, 4 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    unary(op.function, x.row(frame, row), y.row(frame, row), y.columns);
  });
}

void emit(const Site& site, const ir::Binary& op) {
  const Operand a = site.steps.read(site.in[0]);
  const Operand b = site.steps.read(site.in[1]);
  const Operand y = site.steps.write(site.id);
  site.steps.add_for_rows(y, 4 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    binary(op.function, a.row(frame, row), b.row(frame, b.rows(frame) == 1 ? 0 : row), b.columns == 1,
           y.row(frame, row), y.columns);
  });
}

void emit(const Site& site, const ir::Reduce& op) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand y = site.steps.write(site.id);
  site.steps.add_for_rows(x, 4 * x.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    *y.row(frame, row) = reduce(op.function, x.row(frame, row), x.columns);
  });
}

void emit(const Site& site, const ir::Slice& op) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand y = site.steps.write(site.id, true);
  site.steps.add_for_rows(y, 2 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    write_row(x.row(frame, row) + op.first, y.activations(frame), row);
  });
}

void emit(const Site& site, const ir::Gather& /*op*/) {
  StepBuilder& steps = site.steps;
  const Operand indices = steps.read(site.in[1]);
  const Operand y = steps.write(site.id);
  if (steps.graph()[site.in[0]].type.kind == ir::Kind::weight) {
    const MatrixOperand table = steps.read_matrix(site.in[0]);
    const auto kernel = [=](const Frame& frame, int64_t row, uint8_t* workspace) {
      decode_row(table.matrix(frame), indices.indices(frame)[row], y.row(frame, row), workspace);
    };
    steps.add_for_rows(y, 16 * y.columns, kernel, table.shape.row_bytes());
  } else {
    const Operand table = steps.read(site.in[0]);
    steps.add_for_rows(y, 2 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
      write_row(table.row(frame, indices.indices(frame)[row]), y.activations(frame), row);
    });
  }
}

void emit_norm(const Site& site, float epsilon, Id bias_id) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand gain = site.steps.read(site.in[1]);
  const Operand bias = site.steps.read(bias_id);
  const Operand y = site.steps.write(site.id, true);
  site.steps.add_for_rows(y, 4 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    normalise(x.row(frame, row), gain.row(frame), frame.at<float>(bias.buffer), epsilon, y.activations(frame),
              row);
  });
}

void emit(const Site& site, const ir::RmsNorm& op) { emit_norm(site, op.epsilon, no_value); }
void emit(const Site& site, const ir::LayerNorm& op) { emit_norm(site, op.epsilon, site.in[2]); }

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

CacheLayout layout_of(const Operand& cache) { return {cache.rows_per_outer, cache.columns}; }

void emit(const Site& site, const ir::KvWrite& /*op*/) {
  const Operand keys = site.steps.read(site.in[1]);
  const Operand values = site.steps.read(site.in[2]);
  const Operand slots = site.steps.read(site.in[3]);
  const Operand cache = site.steps.write_in_place(site.id, site.in[0]);
  const CacheLayout layout = layout_of(cache);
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

// With this few tokens, threads share each token's segments, and a second step merges them.
constexpr int64_t most_split_tokens = 4;

struct AttentionOperands {
  ir::Attention op;
  Operand queries, cache, positions, table_starts, page_table, output;
  int partials = no_buffer;

  int64_t tokens(const Frame& frame) const { return positions.rows(frame); }
  bool split(const Frame& frame) const { return tokens(frame) <= most_split_tokens; }
  int64_t tokens_per_unit(const Frame& frame) const {
    return std::clamp<int64_t>(tokens(frame) / 8, 1, most_attention_tokens);
  }
  int64_t segments(const Frame& frame) const {
    return divide_up(page_table.rows(frame) * ir::page_tokens, segment_tokens);
  }

  Attention job(const Frame& frame) const {
    return {op,
            layout_of(cache),
            queries.rows_per_outer,
            queries.row(frame),
            frame.at<const uint16_t>(cache.buffer),
            positions.indices(frame),
            table_starts.indices(frame),
            page_table.indices(frame),
            output.activations(frame),
            frame.at<float>(partials),
            segments(frame)};
  }

  Work work(const Frame& frame) const {
    const CacheLayout layout = layout_of(cache);
    const int64_t cost = tokens(frame) * 2 * layout.offset(page_table.rows(frame), 0);
    if (split(frame)) return {tokens(frame) * layout.heads * segments(frame), cost};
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

void emit(const Site& site, const ir::Attention& op) {
  StepBuilder& steps = site.steps;
  AttentionOperands a = {op};
  a.queries = steps.read(site.in[0]);
  a.cache = steps.read(site.in[1]);
  a.positions = steps.read(site.in[2]);
  a.table_starts = steps.read(site.in[3]);
  a.page_table = steps.read(site.in[4]);
  a.output = steps.write(site.id, a.cache.columns % strip_rows == 0);
  const int64_t heads = a.queries.rows_per_outer;
  const int64_t partial_bytes = 4 * layout_of(a.cache).partial_floats();
  a.partials = steps.new_scratch([=](ir::Sizes sizes) {
    return std::min(a.tokens({sizes}), most_split_tokens) * heads * a.segments({sizes}) * partial_bytes;
  });
  const kit::Access access = steps.access();
  steps.add(
      {.work = [=](const Frame& frame) { return a.work(frame); },
       .run = [=](const Frame& frame, Range units, uint8_t* workspace) { a.run(frame, units, workspace); },
       .workspace_bytes = attention_workspace_bytes(layout_of(a.cache), heads)});

  steps.access().writes = access.writes;
  steps.add({.work =
                 [=](const Frame& frame) {
                   const int64_t units = a.split(frame) ? a.tokens(frame) * heads : 0;
                   return Work{units, units * a.segments(frame) * partial_bytes / 2};
                 },
             .run = [=](const Frame& frame, Range units,
                        uint8_t* workspace) { merge_segments(a.job(frame), units, workspace); },
             .workspace_bytes = partial_bytes});
}

template <class T>
concept HasKernel = requires(const Site& site, const T& op) { emit(site, op); };

}  // namespace

std::string refusal(const ir::Node& node) {
  const bool known = std::visit([]<class T>(const T&) { return HasKernel<T>; }, node.op);
  return known ? "" : "the CPU backend has no kernel for it";
}

Lowered lower(const ir::Graph& graph, bool repack) {
  const std::vector<kit::Group> groups = kit::fuse(graph);
  StepBuilder steps(graph, groups, repack);
  for (const kit::Group& group : groups) {
    const ir::Node& node = graph[group.result];
    const auto emit_known = [&]<class T>(const T& op) {
      if constexpr (HasKernel<T>) emit({steps, group.result, node.operands}, op);
    };
    if (group.product) {
      emit_product(steps, group.result, *group.product);
    } else {
      std::visit(emit_known, node.op);
    }
    steps.complete(group.result);
  }
  return steps.finish();
}

}  // namespace quern::cpu
