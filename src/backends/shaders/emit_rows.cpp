// Ops that work along an axis, or pick from one.
#include <algorithm>
#include <bit>

#include "backends/shaders/emit.h"
#include "backends/shaders/product_shapes.h"

namespace quern::shaders {
namespace {

void emit_normalise(const Site& site, std::string_view name, float epsilon) {
  const auto operand = [&](size_t index) {
    return index < site.in.size() ? site.read(index) : kit::no_buffer;
  };
  const Kernel kernel = {"normalise" + site.use_best_sums(std::string(name))};
  site.add([=, x = operand(0), gain = operand(1), bias = operand(2), y = site.write(), &type = site.made(),
            idle_rows = is_left_to_products(site.steps, site.id) ? few_tokens : 0](Frame& frame) {
    const int64_t rows = type.rows(frame.sizes);
    const int64_t columns = type.columns();
    frame.cover({{rows > idle_rows ? rows : 0}}, [&](Piece piece) {
      const Range words = piece[0] * columns;
      return Launch(kernel, piece[0].count, 4 * word_work * static_cast<double>(words.count))
          .with(piece[0].first, columns, epsilon, Operand{0, gain, {0, columns}},
                Operand{1, bias, {0, columns}}, Operand{2, x, words}, result(y, words));
    });
  });
}

// As slang/top_k.slang has it.
struct Selection {
  enum Pass : uint8_t { best_of_piles, find_bound, collect, rank };

  int64_t columns, count;

  // With this many, few of the wanted values share a pile.
  int64_t piles() const { return std::max<int64_t>(8 * count, 256); }
  bool is_dealt() const { return columns > piles(); }
  int64_t room_words() const {
    return is_dealt() ? round_up(4 + 2 * (piles() + count * divide_up(columns, piles())), 4) : 0;
  }

  void run(Frame& frame, Pass pass, int64_t rows, int x, int room, int y) const {
    const int64_t likely = pass != rank ? piles() : is_dealt() ? 2 * count : columns;
    const int64_t groups = pass == collect ? divide_up(columns, 128) : divide_up(likely, 8);
    const auto work = static_cast<double>(pass == find_bound || pass == rank ? likely * likely : columns);
    frame.cover({{rows}}, [&](Piece piece) {
      const Range rooms = piece[0] * room_words();
      return Launch({"top_k", {pass}}, piece[0].count * groups,
                    word_work * work * static_cast<double>(piece[0].count))
          .with(piece[0].first, groups, columns, count, piles(), room_words(),
                Operand{0, pass == rank && is_dealt() ? room : kit::no_buffer, rooms},
                Operand{2, x, piece[0] * columns},
                pass == rank ? result(y, piece[0] * count) : result(room, rooms));
    });
  }
};

}  // namespace

void emit(const Site& site, const ir::RmsNorm& op) { emit_normalise(site, ir::RmsNorm::name, op.epsilon); }
void emit(const Site& site, const ir::LayerNorm& op) {
  emit_normalise(site, ir::LayerNorm::name, op.epsilon);
}
void emit(const Site& site, const ir::Softmax& /*op*/) { emit_normalise(site, ir::Softmax::name, 0); }

void emit(const Site& site, const ir::Reduce& op) {
  const Kernel kernel = {"reduce" + site.use_best_sums("reduce")};
  site.add([kernel, x = site.read(0), y = site.write(), &type = site.type(0), &op](Frame& frame) {
    const ir::Around axes = type.around(op.axis, frame.sizes);
    const auto start = [&](int64_t index) {
      return index / axes.inner * axes.extent * axes.inner + index % axes.inner;
    };
    // A thread has about eight places. Results that are neighbours in memory stay side by side, eight or
    // more.
    const auto sharers = static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(axes.extent, 8)));
    const int64_t side_by_side = 128 / std::clamp<int64_t>(sharers, 1, axes.inner >= 8 ? 16 : 128);
    const float scale = op.function == ir::Reduce::Function::mean ? 1 / static_cast<float>(axes.extent) : 1;
    // An empty axis still has results.
    frame.cover({{axes.outer * axes.inner}, {std::max<int64_t>(axes.extent, 1)}}, [&](Piece piece) {
      const Range places = axes.extent > 0 ? piece[1] : Range();
      const int64_t first = start(piece[0].first) + places.first * axes.inner;
      const Range words = {first, start(piece[0].last()) + places.last() * axes.inner + 1 - first};
      return Launch(kernel, divide_up(piece[0].count, side_by_side),
                    word_work * static_cast<double>(piece[0].count * places.count))
          .with(piece[0], places, axes.extent, axes.inner, side_by_side,
                op.function == ir::Reduce::Function::max, scale,
                Operand{2, axes.extent > 0 ? x : kit::no_buffer, words}, result(y, piece[0]));
    });
  });
}

void emit(const Site& site, const ir::TopK& op) {
  const ir::Type* type = &site.type(0);
  const Selection selection = {type->columns(), op.count};
  const int room =
      site.steps.new_words([=](ir::Sizes bounds) { return type->rows(bounds) * selection.room_words(); });
  site.add([=, x = site.read(0), y = site.write()](Frame& frame) {
    for (const auto pass :
         {Selection::best_of_piles, Selection::find_bound, Selection::collect, Selection::rank}) {
      if (pass == Selection::rank || selection.is_dealt())
        selection.run(frame, pass, type->rows(frame.sizes), x, room, y);
    }
  });
}

void emit(const Site& site, const ir::Take& /*op*/) {
  site.add([x = site.read(0), indices = site.read(1), y = site.write(), columns = site.type(0).columns(),
            &type = site.made()](Frame& frame) {
    frame.for_items({"take"}, type.elements(frame.sizes), 3 * word_work, [&](Range items, Launch& launch) {
      launch.with(columns, type.columns(), Operand{0, x, items / type.columns() * columns},
                  Operand{1, indices, items}, result(y, items));
    });
  });
}

void emit(const Site& site, const ir::MixExperts& /*op*/) {
  site.add([residual = Epilogue(site.steps, site.group).residual, x = site.read(0), logits = site.read(1),
            picks = site.read(2), y = site.write(), experts = site.type(1).columns(),
            count = site.type(2).columns(), &type = site.made()](Frame& frame) {
    frame.for_items({"mix_experts"}, type.elements(frame.sizes), word_work * static_cast<double>(count + 2),
                    [&](Range items, Launch& launch) {
                      const Range tokens = items / type.columns();
                      launch.with(type.columns(), count, experts,
                                  Operand{0, x, tokens * (count * type.columns())},
                                  Operand{1, residual, items}, Operand{2, logits, tokens * experts},
                                  Operand{2, picks, tokens * count}, result(y, items));
                    });
  });
}

// A table larger than a binding is visited piece by piece, and each index finds its row in one of them.
void emit(const Site& site, const ir::Gather& /*op*/) {
  const Matrix matrix = site.steps.matrix(site.in[0]);
  const bool packed = matrix.format != nullptr;
  const Kernel kernel = packed ? kernel_for("gather_packed", *matrix.format) : Kernel{"gather"};
  const Operand codebook = packed ? site.steps.codebook(*matrix.format) : Operand{1};
  site.add([=, table = site.read(0), indices = site.read(1), y = site.write(), &table_type = site.type(0),
            &type = site.made()](Frame& frame) {
        const int64_t columns = type.columns();
        const int64_t pieces = divide_up(columns, packed ? unit_columns : 4);
        frame.cover(
            {{type.rows(frame.sizes)}, {table_type.rows(frame.sizes), packed ? panel_rows : 1}},
            [&](Piece piece) {
              const Range items = piece[0] * pieces;
              return Launch(kernel, divide_up(items.count, 128),
                            word_work * static_cast<double>(piece[0].count * columns))
                  .with(items, piece[1], columns,
                        Operand{0, table,
                                packed ? piece[1] / panel_rows * matrix.panel_words() : piece[1] * columns},
                        codebook, Operand{2, indices, piece[0]}, result(y, piece[0] * columns));
            });
      })
      .format = matrix.format;
}

}  // namespace quern::shaders
