// Products: which kernel takes how many tokens, and what prepares its operands.
#include <algorithm>

#include "backends/shaders/emit.h"
#include "backends/shaders/product_shapes.h"

namespace quern::shaders {
namespace {

constexpr int64_t most_expanded_bytes = 256 << 20;

// A form in which products of many tokens read their input.
struct Form {
  std::string_view shader;  // that makes it; none for floats

  int64_t row_words(int64_t columns) const {
    const int64_t units = divide_up(columns, unit_columns);
    return shader.empty() ? columns : shader == "halve" ? 16 * units + 8 : 12 * units;
  }
};

// One pass over one weight.
struct Product {
  Matrix matrix;
  int weight = kit::no_buffer;
  int x = kit::no_buffer;
  Form form;
  Epilogue epilogue;
  Destination destination;
  Operand codebook = {1};
  bool multiplies_y = false;

  Operand panels(int buffer, Range rows) const {
    return {0, buffer, rows / panel_rows * matrix.panel_words()};
  }

  // It reads these rows of the weight `passes` times.
  Launch launch(const Frame& frame, Kernel kernel, int64_t groups, int64_t passes, Range tokens, Range rows,
                const Operand& weights, Range input_rows) const {
    Launch made(std::move(kernel), groups,
                2 * static_cast<double>(tokens.count * rows.count) * static_cast<double>(matrix.columns) +
                    word_work * static_cast<double>(passes * panels(weight, rows).words.count));
    made.unjoined_slot = 1;  // a bias and a gain, which in a model are weights
    made.with(tokens, rows, matrix.columns, weights, codebook,
              Operand{2, x, input_rows * form.row_words(matrix.columns)});
    epilogue.push(made, tokens, matrix.rows, destination.operand(frame, tokens, rows, matrix.rows));
    destination.push(made.with(multiplies_y), frame, tokens);
    return made;
  }

  // For Kernel::ending. Only a product of some size repays a pipeline of its own.
  uint32_t ending(int64_t size, const Abilities& device) const {
    if (!device.is_roomy || size < 1024 * device.parallel_groups) return 0;
    return epilogue.ending(matrix.rows) | part_if(multiplies_y, with_multiplier) |
           part_if(destination.turns != kit::no_buffer, with_turns) |
           part_if(destination.slots != kit::no_buffer, with_slots);
  }

  // Leaves the input times a gate's multiplier in y, for this product to pick up.
  Product first_pass(int multiplier) {
    multiplies_y = true;
    return {matrix, multiplier, x, form, {}, destination, codebook};
  }
};

// A few tokens

// The norm that a product of a few tokens applies as it reads its input.
struct Norm {
  int gain = kit::no_buffer;
  float epsilon = 0;
};

void multiply_rows(Frame& frame, Product product, int64_t tokens, int multiplier, Norm norm, bool dot) {
  const Range all = {0, product.matrix.rows};
  if (multiplier != kit::no_buffer &&
      !frame.are_close(product.panels(product.weight, all), product.panels(multiplier, all))) {
    multiply_rows(frame, product.first_pass(multiplier), tokens, kit::no_buffer, norm, dot);
    multiplier = kit::no_buffer;
  }
  RowsShape shape(product.matrix, dot, multiplier != kit::no_buffer, frame.device);
  if (dot) shape.kernel.ending = product.ending(all.count * product.matrix.columns / 2, frame.device);
  frame.cover({{tokens}, {all.count, panel_rows}}, [&](Piece piece) {
    return product
        .launch(frame, shape.kernel, shape.groups(piece[0].count, piece[1].count),
                piece[0].count * (multiplier != kit::no_buffer ? 2 : 1), piece[0], piece[1],
                product.panels(product.weight, piece[1]), piece[0])
        .with(product.panels(multiplier, piece[1]), Operand{1, norm.gain, {0, product.matrix.columns}},
              norm.epsilon, Operand{2}, 1, Range(), 0);
  });
}

// Many tokens

constexpr std::array method_rows = {"matmul.tiles", "matmul.tiles.f16", "matmul.tiles.dot", "matmul.matrices",
                                    "matmul.tensors"};

const char* row_of(Method method) { return method_rows[static_cast<size_t>(method)]; }

// F32 weights are never rounded. The tensors come second, since they need the weight expanded first.
Method best_method(const kit::Switches& switches, const Matrix& matrix) {
  for (const Method method : {Method::matrices, Method::tensors, Method::dot, Method::f16}) {
    const bool suits = method == Method::dot       ? matrix.format->quantised()
                       : method == Method::tensors ? 64 * matrix.rows * matrix.units() <= most_expanded_bytes
                                                   : true;
    if (suits && matrix.format != &format::f32 && switches.usable(row_of(method))) return method;
  }
  return Method::floats;
}

// Up to this many tokens are left to the kernel for a few.
int64_t idle_tokens(const StepBuilder& steps) {
  return steps.switches.usable("matmul.rows") ? few_tokens : 0;
}

Form form_for(Method method) {
  return {method == Method::floats ? "" : method == Method::dot ? "quantise" : "halve"};
}

void multiply_tiles(Frame& frame, Product product, int64_t tokens, int multiplier, Method method) {
  if (multiplier != kit::no_buffer)
    multiply_tiles(frame, product.first_pass(multiplier), tokens, kit::no_buffer, method);
  const Matrix& matrix = product.matrix;
  Tiling tiling = best_tiling(method, matrix, tokens, frame.device);
  tiling.kernel.ending = product.ending(matrix.rows * tokens, frame.device);
  const bool expanded = method == Method::tensors;
  frame.cover({{tokens, expanded ? tiling.tokens : 1}, {matrix.rows, expanded ? tiling.rows : panel_rows}},
              [&](Piece piece) {
                const Range halves = piece[1] * (16 * matrix.units());
                return product.launch(frame, tiling.kernel, tiling.groups(piece[0].count, piece[1].count), 1,
                                      piece[0], piece[1],
                                      expanded ? Operand{0, product.weight, halves, halves.first}
                                               : product.panels(product.weight, piece[1]),
                                      piece[0]);
              });
}

// Gives the value in that form, which the first product to want it pays for.
int prepare(const Site& site, Method method) {
  StepBuilder& steps = site.steps;
  const Form form = form_for(method);
  const auto [entry, is_new] = steps.prepared.try_emplace({site.in[0], form.shader});
  if (!is_new) return entry->second;
  const ir::Type* type = &site.type(0);
  const int64_t columns = type->columns();
  const int64_t words = form.row_words(columns);
  const int64_t idle_rows = idle_tokens(steps);
  steps.use(row_of(method));
  const int y = steps.new_words([=](ir::Sizes bounds) { return type->rows(bounds) * words; });
  site.add([=, x = site.read(0)](Frame& frame) {
        const int64_t rows = type->rows(frame.sizes);
        if (rows <= idle_rows) return;
        if (method == Method::dot) {
          return frame.for_items({"quantise"}, rows * columns / unit_columns, unit_columns * word_work,
                                 [&](Range units, Launch& launch) {
                                   launch.with(Operand{2, x, units * unit_columns}, result(y, units * 12));
                                 });
        }
        frame.cover({{rows}}, [&](Piece piece) {
          return Launch({"halve"}, piece[0].count, word_work * static_cast<double>(piece[0].count * columns))
              .with(piece[0].first, columns, Operand{2, x, piece[0] * columns}, result(y, piece[0] * words));
        });
      })
      .format = steps.matrix(site.in[1]).format;
  return entry->second = y;
}

// Gives the weight in F16, in scratch memory, when there are enough tokens.
int expand(const Site& site, ir::Id weight) {
  if (weight == ir::no_value) return kit::no_buffer;
  StepBuilder& steps = site.steps;
  const Matrix matrix = steps.matrix(weight);
  const int64_t words = 16 * matrix.units();
  const auto is_used = [type = &site.type(0), idle = idle_tokens(steps)](ir::Sizes sizes) {
    return type->rows(sizes) > idle;
  };
  steps.use("matmul.tensors");
  site.read(0);  // or every weight would be expanded at the start, and all held at once
  const int y = steps.new_words([=](ir::Sizes bounds) { return is_used(bounds) ? matrix.rows * words : 0; });
  site.add([=, packed = steps.read(weight), codebook = steps.codebook(*matrix.format)](Frame& frame) {
        frame.cover({{is_used(frame.sizes) ? matrix.rows : 0, panel_rows}}, [&](Piece piece) {
          const Range halves = piece[0] * words;
          return Launch(kernel_for("expand", *matrix.format),
                        divide_up(piece[0].count, panel_rows) * divide_up(matrix.units(), 16),
                        word_work * static_cast<double>(halves.count))
              .with(piece[0], matrix.units(), Product{matrix}.panels(packed, piece[0]), codebook,
                    Operand{written_slot, y, halves, halves.first});
        });
      })
      .format = matrix.format;
  return y;
}

}  // namespace

bool is_left_to_products(const StepBuilder& steps, ir::Id norm) {
  return steps.graph[norm].as<ir::RmsNorm>() != nullptr && steps.switches.usable("fuse.norm") &&
         steps.switches.usable("matmul.rows") && std::ranges::all_of(steps.readers(norm), [&](ir::Id reader) {
           return reader != ir::no_value && steps.graph[reader].as<ir::Matmul>() != nullptr;
         });
}

void emit(const Site& site, const ir::Matmul& /*op*/) {
  StepBuilder& steps = site.steps;
  const Matrix matrix = steps.matrix(site.in[1]);
  const Method method = best_method(steps.switches, matrix);
  const int prepared = method == Method::floats ? kit::no_buffer : prepare(site, method);
  const bool expands = method == Method::tensors;
  const int halves = expands ? expand(site, site.in[1]) : kit::no_buffer;
  const int multiplier_halves = expands ? expand(site, site.group.epilogue.multiplier) : kit::no_buffer;
  for (const int buffer : {prepared, halves, multiplier_halves}) {
    if (buffer != kit::no_buffer) steps.read_buffer(buffer);
  }

  const kit::KernelId many = steps.use(row_of(method));
  const bool has_rows = steps.switches.usable("matmul.rows").has_value();
  const auto dot = has_rows && matrix.format->quantised() ? steps.use_if_on("matmul.rows.dot") : std::nullopt;
  const kit::KernelId few = dot ? *dot : has_rows ? steps.use("matmul.rows") : many;
  const Product product = {matrix,
                           site.read(1),
                           site.read(0),
                           {},
                           {steps, site.group},
                           {steps, site.group},
                           steps.codebook(*matrix.format)};
  int few_x = product.x;
  Norm norm;
  if (const ir::Node& input = steps.graph[site.in[0]]; is_left_to_products(steps, site.in[0])) {
    steps.use("fuse.norm");
    few_x = steps.read(input.operands[0]);
    norm = {steps.read(input.operands[1]), input.as<ir::RmsNorm>()->epsilon};
  }
  const auto launch = [=, type = &site.type(0),
                       multiplier = steps.read(site.group.epilogue.multiplier)](Frame& frame) {
    const int64_t tokens = type->rows(frame.sizes);
    Product own = product;
    if (has_rows && tokens <= few_tokens) {
      frame.row = few;
      own.x = few_x;
      return multiply_rows(frame, own, tokens, multiplier, norm, dot.has_value());
    }
    frame.row = many;
    own.form = form_for(method);
    if (prepared != kit::no_buffer) own.x = prepared;
    if (expands) own.weight = halves;
    multiply_tiles(frame, own, tokens, expands ? multiplier_halves : multiplier, method);
  };
  steps.add(product.destination.node, launch).format = matrix.format;
}

void emit(const Site& site, const ir::ExpertMatmul& /*op*/) {
  StepBuilder& steps = site.steps;
  Product product = {steps.matrix(site.in[1]), site.read(1), site.read(0)};
  product.destination.y = site.write();
  const Matrix matrix = product.matrix;
  product.codebook = steps.codebook(*matrix.format);
  const bool dot = matrix.format->quantised() && steps.use_if_on("expert_matmul.dot");
  if (!dot) steps.use("expert_matmul");
  const int64_t sharers = site.type(2).columns() / site.type(0).shape[1].constant;
  site.add([=, picks = site.read(2), experts = site.type(1).shape[0].constant,
            &type = site.made()](Frame& frame) {
        const RowsShape shape(matrix, dot, false, frame.device);
        frame.cover({{type.rows(frame.sizes)}, {matrix.rows, panel_rows}, {experts}}, [&](Piece piece) {
          Operand weights = product.panels(product.weight, piece[1]);
          weights.words = {weights.words.first + piece[2].first * matrix.words(),
                           weights.words.count + (piece[2].count - 1) * matrix.words()};
          return product
              .launch(frame, shape.kernel, shape.groups(piece[0].count, piece[1].count), piece[0].count,
                      piece[0], piece[1], weights, piece[0] / sharers)
              .with(Operand{0}, Operand{1}, 0.0F, Operand{2, picks, piece[0]}, sharers, piece[2],
                    matrix.words());
        });
      })
      .format = matrix.format;
}

}  // namespace quern::shaders
