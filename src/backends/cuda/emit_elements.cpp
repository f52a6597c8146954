// Ops that work element by element, or that only move numbers.
#include "backends/cuda/emit.h"

namespace quern::cuda {
namespace {

static_assert(Walk::most_axes == ir::highest_rank);
static_assert(static_cast<int>(Unary::sin) + 1 == ir::Unary::functions.size());
static_assert(static_cast<int>(Binary::minimum) + 1 == ir::Binary::functions.size());
static_assert(static_cast<int>(Reduce::mean) + 1 == ir::Reduce::functions.size());

// A step along axis i of `dense` is strides[i] elements of the other array. Axes that can be are merged.
struct WalkOperand {
  WalkOperand(const ir::Type& dense, std::span<const int64_t> strides) : type(&dense) {
    for (size_t axis = 0; axis < dense.rank(); ++axis) {
      const int64_t extent = dense.shape[axis].constant;
      if (axis > 0 && extent == 1) continue;
      if (axis == 0 || walk.strides[walk.axes - 1] != strides[axis] * extent) walk.extents[walk.axes++] = 1;
      if (walk.axes > 1) walk.extents[walk.axes - 1] *= extent;  // the outermost needs none
      walk.strides[walk.axes - 1] = strides[axis];
    }
  }

  Walk at(const Frame& frame) const {
    Walk sized = walk;
    sized.count = type->elements(frame.sizes);
    return sized;
  }

  const ir::Type* type;
  Walk walk;
};

std::vector<int64_t> dense_strides(const ir::Type& type) {
  std::vector<int64_t> strides(type.rank());
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = type.inner(axis);
  return strides;
}

void emit_copy(const Site& site, std::span<const int64_t> strides, int64_t first) {
  site.add([x = site.read(0), y = site.write(), walk = WalkOperand(site.made(), strides),
            first](const Frame& f) { copy_from(f.queue, f.at(x) + first, walk.at(f), f.at(y)); });
}

}  // namespace

void emit(const Site& site, const ir::Unary& op) {
  site.add([x = site.read(0), y = site.write(), &type = site.made(), &op](const Frame& f) {
    unary(f.queue, static_cast<Unary>(op.function), f.at(x), type.elements(f.sizes), f.at(y));
  });
}

void emit(const Site& site, const ir::Binary& op) {
  const ir::Type& second = site.type(1);
  std::vector<int64_t> strides(site.made().rank());
  for (size_t axis = 0; axis < second.rank(); ++axis) {
    if (second.shape[axis] != 1) strides[strides.size() - second.rank() + axis] = second.inner(axis);
  }
  site.add([a = site.read(0), b = site.read(1), y = site.write(), walk = WalkOperand(site.made(), strides),
            &op](const Frame& f) {
    binary(f.queue, static_cast<Binary>(op.function), f.at(a), f.at(b), walk.at(f), f.at(y));
  });
}

void emit(const Site& site, const ir::Reduce& op) {
  site.add([x = site.read(0), y = site.write(), &type = site.type(0), &op](const Frame& f) {
    const ir::Around around = type.around(op.axis, f.sizes);
    reduce(f.queue, static_cast<Reduce>(op.function), f.at(x), around.outer, around.extent, around.inner,
           f.at(y));
  });
}

void emit(const Site& site, const ir::Gather& /*op*/) {
  const int indices = site.read(1);
  const int y = site.write();
  const ir::Type* type = &site.made();
  if (const auto* weight = site.steps.graph[site.in[0]].as<ir::Weight>();
      weight != nullptr && weight->kind == ir::Kind::weight) {
    site.add([=, table = site.steps.read_matrix(site.in[0])](const Frame& f) {
      gather_weight(f.queue, *weight->format, table.at(f), f.at<int32_t>(indices), type->rows(f.sizes),
                    f.at(y));
    });
    return;
  }
  site.add([=, table = site.read(0)](const Frame& f) {
    gather(f.queue, f.at(table), f.at<int32_t>(indices), type->rows(f.sizes), type->columns(), f.at(y));
  });
}

void emit(const Site& site, const ir::TopK& op) {
  const ir::Type* type = &site.type(0);
  const int room = site.steps.new_scratch(
      [type, &op](ir::Sizes bounds) { return top_k_room(type->rows(bounds), type->columns(), op.count); });
  site.add([type, room, x = site.read(0), y = site.write(), &op](const Frame& f) {
    top_k(f.queue, f.at(x), type->rows(f.sizes), type->columns(), op.count, f.at<void>(room),
          f.at<int32_t>(y));
  });
}

void emit(const Site& site, const ir::Take& /*op*/) {
  site.add([x = site.read(0), indices = site.read(1), y = site.write(), columns = site.type(0).columns(),
            &type = site.made()](const Frame& f) {
    take(f.queue, f.at(x), columns, f.at<int32_t>(indices), type.rows(f.sizes), type.columns(), f.at(y));
  });
}

void emit(const Site& site, const ir::Slice& op) {
  std::vector<int64_t> strides = dense_strides(site.type(0));
  if (site.made().shape[op.axis] != 1) strides[op.axis] *= op.step;
  emit_copy(site, strides, op.first * site.type(0).inner(op.axis));
}

void emit(const Site& site, const ir::Transpose& op) {
  std::vector<int64_t> strides = op.order;
  for (int64_t& axis : strides) axis = site.type(0).inner(axis);
  emit_copy(site, strides, 0);
}

void emit(const Site& site, const ir::Concat& op) {
  struct Piece {
    int buffer;
    WalkOperand walk;
    int64_t first;
  };
  std::vector<Piece> pieces;
  for (int64_t first = 0; pieces.size() < site.in.size();) {
    const ir::Type& type = site.type(pieces.size());
    pieces.push_back({site.read(pieces.size()), {type, dense_strides(site.made())}, first});
    first += type.shape[op.axis].constant * type.inner(op.axis);
  }
  site.add([pieces, y = site.write()](const Frame& f) {
    for (const Piece& piece : pieces)
      copy_to(f.queue, f.at(piece.buffer), f.at(y) + piece.first, piece.walk.at(f));
  });
}

}  // namespace quern::cuda
