// Ops that work row by row, or that only move numbers.
#include <algorithm>
#include <cmath>

#include "backends/cpu/emit.h"

namespace quern::cpu {
namespace {

// For each row of a result, where it starts in an operand.
class RowFinder {
 public:
  // A step along the result's axis i is strides[i] elements of the operand.
  RowFinder(const ir::Type& result, std::span<const int64_t> strides, int64_t first = 0) : first_(first) {
    for (size_t axis = 0; axis + 1 < result.rank(); ++axis) {
      if (strides[axis] == 0) continue;
      terms_.push_back({result.inner(axis) / result.columns(), axis == 0 ? 0 : result.shape[axis].constant,
                        strides[axis]});
    }
  }

  int64_t operator()(int64_t row) const {
    int64_t offset = first_;
    for (const Term& term : terms_) {
      const int64_t place = row / term.rows;
      offset += (term.extent == 0 ? place : place % term.extent) * term.stride;
    }
    return offset;
  }

 private:
  struct Term {
    int64_t rows, extent, stride;
  };

  int64_t first_;
  std::vector<Term> terms_;
};

std::vector<int64_t> strides_of(const ir::Type& type) {
  std::vector<int64_t> strides(type.rank());
  for (size_t axis = 0; axis < type.rank(); ++axis) strides[axis] = type.inner(axis);
  return strides;
}

void emit_strided_copy(const Site& site, const std::vector<int64_t>& strides, int64_t first) {
  const RowFinder find(site.result(), strides, first);
  const int64_t step = strides.back();
  const Operand x = site.steps.read(site.in[0]);
  Operand y = site.steps.write(site.id, step == 1);
  // Finding a short row would cost more than copying it, so those of the last two axes are found together.
  const ir::Shape& shape = site.result().shape;
  const int64_t columns = y.columns;
  const int64_t lines = step != 1 && columns < 16 && shape.size() > 2 ? shape.end()[-2].constant : 1;
  const int64_t line_step = lines > 1 ? strides.end()[-2] : 0;
  y.columns *= lines;
  y.rows_per_outer /= lines;
  site.steps.add_for_rows(y, (step == 1 ? 2 : 16) * y.columns,
                          [=](const Frame& frame, int64_t row, uint8_t*) {
                            const float* source = x.row(frame) + find(row * lines);
                            if (step == 1) return write_row(source, y.activations(frame), row);
                            float* target = y.row(frame, row);
                            for (int64_t line = 0; line < lines; ++line) {
                              for (int64_t column = 0; column < columns; ++column)
                                *target++ = source[line * line_step + column * step];
                            }
                          });
}

void emit_norm(const Site& site, float epsilon, ir::Id bias_id) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand gain = site.steps.read(site.in[1]);
  const Operand bias = site.steps.read(bias_id);
  const Operand y = site.steps.write(site.id, true);
  site.steps.add_for_rows(y, 4 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    normalise(x.row(frame, row), gain.row(frame), frame.at<float>(bias.buffer), epsilon, y.activations(frame),
              row);
  });
}

}  // namespace

void emit(const Site& site, const ir::Reshape& /*op*/) { site.steps.alias(site.id, site.in[0]); }

void emit(const Site& site, const ir::Slice& op) {
  std::vector<int64_t> strides = strides_of(site.type(0));
  const int64_t first = op.first * strides[op.axis];
  if (site.result().shape[op.axis] != 1) strides[op.axis] *= op.step;
  emit_strided_copy(site, strides, first);
}

void emit(const Site& site, const ir::Transpose& op) {
  std::vector<int64_t> strides;
  strides.reserve(op.order.size());
  for (const int64_t axis : op.order) strides.push_back(site.type(0).inner(axis));
  emit_strided_copy(site, strides, 0);
}

void emit(const Site& site, const ir::Concat& op) {
  std::vector<std::pair<Operand, int64_t>> parts;  // and the length of their pieces
  for (size_t part = 0; part < site.in.size(); ++part) {
    const ir::Type& type = site.type(part);
    parts.emplace_back(site.steps.read(site.in[part]), type.shape[op.axis].constant * type.inner(op.axis));
  }
  const ir::Type& type = site.result();
  Operand y = site.steps.write(site.id);
  y.columns = type.shape[op.axis].constant * type.inner(op.axis);
  y.outer = op.axis == 0 ? 1 : type.shape[0];
  y.rows_per_outer = op.axis == 0 ? 1 : type.inner() / y.columns;
  site.steps.add_for_rows(y, 4 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    float* target = y.row(frame, row);
    for (const auto& [part, length] : parts)
      target = std::copy_n(part.row(frame) + row * length, length, target);
  });
}

void emit(const Site& site, const ir::Unary& op) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand y = site.steps.write(site.id);
  site.steps.add_for_pieces(y, [=](const Frame& frame, int64_t first, int64_t count) {
    unary(op.function, x.row(frame) + first, y.row(frame) + first, count);
  });
}

void emit(const Site& site, const ir::Binary& op) {
  const Operand a = site.steps.read(site.in[0]);
  const Operand b = site.steps.read(site.in[1]);
  const Operand y = site.steps.write(site.id);
  const ir::Type& second = site.type(1);
  if (const bool is_one = second.shape == ir::Shape{1}; is_one || second == site.result()) {
    return site.steps.add_for_pieces(y, [=](const Frame& frame, int64_t first, int64_t count) {
      binary(op.function, a.row(frame) + first, b.row(frame) + (is_one ? 0 : first), is_one,
             y.row(frame) + first, count);
    });
  }
  std::vector<int64_t> strides(site.result().rank() - second.rank());
  for (size_t axis = 0; axis < second.rank(); ++axis)
    strides.push_back(second.shape[axis] == 1 ? 0 : second.inner(axis));
  const RowFinder find(site.result(), strides);
  site.steps.add_for_rows(y, 4 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    binary(op.function, a.row(frame, row), b.row(frame) + find(row), b.columns == 1, y.row(frame, row),
           y.columns);
  });
}

void emit(const Site& site, const ir::Reduce& op) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand y = site.steps.write(site.id);
  const ir::Type* type = &site.type(0);
  const int64_t pieces = divide_up(type->inner(op.axis), strip_rows);
  site.steps.add(
      {.work =
           [=](const Frame& frame) {
             return Work{type->around(op.axis, frame.sizes).outer * pieces, 4 * type->elements(frame.sizes)};
           },
       .run =
           [=](const Frame& frame, Range units, uint8_t*) {
             const auto [outer, extent, inner] = type->around(op.axis, frame.sizes);
             for (int64_t unit = units.begin; unit < units.end; ++unit) {
               const int64_t first = unit % pieces * strip_rows;
               const float* source = x.row(frame) + unit / pieces * extent * inner + first;
               float* target = y.row(frame) + unit / pieces * inner + first;
               if (inner == 1) {
                 *target = reduce(op.function, source, extent);
               } else {
                 reduce_down(op.function, source, extent, inner, target, std::min(strip_rows, inner - first));
               }
             }
           }});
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

void emit(const Site& site, const ir::TopK& op) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand y = site.steps.write(site.id);
  site.steps.add_for_rows(x, 16 * x.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    top_k(x.row(frame, row), x.columns, frame.at<int32_t>(y.buffer) + row * op.count, op.count);
  });
}

void emit(const Site& site, const ir::Take& /*op*/) {
  const Operand x = site.steps.read(site.in[0]);
  const Operand indices = site.steps.read(site.in[1]);
  const Operand y = site.steps.write(site.id);
  site.steps.add_for_rows(y, 16 * y.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    const int32_t* picks = indices.indices(frame) + row * y.columns;
    std::transform(picks, picks + y.columns, y.row(frame, row),
                   [&](int32_t pick) { return x.row(frame, row)[pick]; });
  });
}

void emit(const Site& site, const ir::RmsNorm& op) { emit_norm(site, op.epsilon, ir::no_value); }
void emit(const Site& site, const ir::LayerNorm& op) { emit_norm(site, op.epsilon, site.in[2]); }

}  // namespace quern::cpu
