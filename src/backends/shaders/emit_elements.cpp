// Ops that work element by element, or that only move numbers.
#include "backends/shaders/emit.h"

namespace quern::shaders {
namespace {

static_assert(ir::Unary::functions.size() == 14 && ir::Binary::functions.size() == 6 && ir::highest_rank == 6,
              "slang/functions.slang and slang/elements.slang must follow");

struct Strided {
  int buffer = kit::no_buffer;
  std::vector<int64_t> strides;  // for each axis of the walk
  int64_t first = 0;
};

Strided dense(int buffer, const ir::Type& type) {
  Strided array = {buffer};
  for (size_t axis = 0; axis < type.rank(); ++axis) array.strides.push_back(type.inner(axis));
  return array;
}

// y = function(a, b) over the axes of `type`.
void walk(Frame& frame, const ir::Type& type, uint32_t function, const Strided& a, const Strided& b,
          const Strided& y) {
  // Innermost first, and merged where all three arrays allow.
  std::vector<Axis> axes = {{1}};
  std::vector<std::array<int64_t, 3>> strides = {{}};
  for (size_t axis = type.rank(); axis-- > 0;) {
    const int64_t extent = type.shape[axis].at(frame.sizes);
    const std::array own = {a.strides[axis], b.strides.empty() ? 0 : b.strides[axis], y.strides[axis]};
    std::array merged = strides.back();
    for (int64_t& stride : merged) stride *= axes.back().extent;
    if (axes.back().extent == 1) {
      axes.back() = {extent}, strides.back() = own;
    } else if (extent == 1 || own == merged) {
      axes.back().extent *= extent;
    } else {
      axes.push_back({extent}), strides.push_back(own);
    }
  }
  frame.cover(axes, [&](Piece piece) {
    int64_t count = 1;
    for (const Range& range : piece) count *= range.count;
    const auto operand = [&](size_t index, int slot, const Strided& array) {
      Range words = {array.first, 1};
      for (size_t axis = 0; axis < piece.size(); ++axis) {
        words.first += piece[axis].first * strides[axis][index];
        words.count += (piece[axis].count - 1) * strides[axis][index];
      }
      return Operand{slot, array.buffer, words, words.first};
    };
    Launch launch({"elements", {static_cast<uint32_t>(piece.size())}}, divide_up(count, 128),
                  3 * word_work * static_cast<double>(count));
    launch.with(count, function, operand(0, 0, a), operand(1, 1, b), operand(2, written_slot, y));
    for (size_t axis = 0; axis < piece.size(); ++axis)
      launch.with(piece[axis].count, strides[axis][0], strides[axis][1], strides[axis][2]);
    return launch;
  });
}

void emit_walk(const Site& site, uint32_t function, Strided a, Strided b = {}) {
  site.add([function, a = std::move(a), b = std::move(b), y = dense(site.write(), site.made()),
            &type = site.made()](Frame& frame) { walk(frame, type, function, a, b, y); });
}

}  // namespace

void copy_words(Frame& frame, int from, int to, Range words) {
  walk(frame, {.shape = {words.count}}, no_function, {from, {1}}, {}, {to, {1}, words.first});
}

void emit(const Site& site, const ir::Unary& op) {
  emit_walk(site, static_cast<uint32_t>(op.function), dense(site.read(0), site.made()));
}

void emit(const Site& site, const ir::Binary& op) {
  const ir::Type& second = site.type(1);
  Strided b = {site.read(1), std::vector<int64_t>(site.made().rank())};
  for (size_t axis = 0; axis < second.rank(); ++axis) {
    if (second.shape[axis] != 1) b.strides[b.strides.size() - second.rank() + axis] = second.inner(axis);
  }
  emit_walk(site, static_cast<uint32_t>(op.function), dense(site.read(0), site.made()), std::move(b));
}

void emit(const Site& site, const ir::Slice& op) {
  Strided x = dense(site.read(0), site.type(0));
  x.first = op.first * x.strides[op.axis];
  if (site.made().shape[op.axis] != 1) x.strides[op.axis] *= op.step;
  emit_walk(site, no_function, std::move(x));
}

void emit(const Site& site, const ir::Transpose& op) {
  Strided x = {site.read(0), op.order};
  for (int64_t& axis : x.strides) axis = site.type(0).inner(axis);
  emit_walk(site, no_function, std::move(x));
}

void emit(const Site& site, const ir::Concat& op) {
  std::vector<std::pair<const ir::Type*, int>> parts;
  parts.reserve(site.in.size());
  for (size_t part = 0; part < site.in.size(); ++part) parts.emplace_back(&site.type(part), site.read(part));
  site.add([parts, whole = dense(site.write(), site.made()), &op](Frame& frame) {
    Strided y = whole;
    for (const auto& [type, buffer] : parts) {
      walk(frame, *type, no_function, dense(buffer, *type), {}, y);
      y.first += type->shape[op.axis].constant * type->inner(op.axis);
    }
  });
}

}  // namespace quern::shaders
