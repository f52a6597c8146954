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

// What a product of experts has besides.
struct Experts {
  int64_t count = 1;
  int64_t sharers = 1;  // results with the same input
  int picks = kit::no_buffer;
  int order = kit::no_buffer;  // if set, tokens are places in it
  int64_t results = 0;         // likewise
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

  Experts experts;

  bool is_sorted() const { return experts.order != kit::no_buffer; }

  Operand panels(int buffer, Range rows, Range stack = {0, 1}) const {
    const Range words = rows / panel_rows * matrix.panel_words();
    return {0,
            buffer,
            {words.first + stack.first * matrix.words(), words.count + (stack.count - 1) * matrix.words()}};
  }

  // The piece is tokens, rows and experts. Each row of the weight is read `passes` times.
  Launch launch(const Frame& frame, Kernel kernel, int64_t groups, int64_t passes, Piece piece,
                const Operand& weights) const {
    const Range tokens = piece[0];
    const Range rows = piece[1];
    const double share = static_cast<double>(piece[2].count) / static_cast<double>(experts.count);
    Launch made(
        std::move(kernel), groups,
        share * (2 * static_cast<double>(tokens.count * rows.count) * static_cast<double>(matrix.columns) +
                 word_work * static_cast<double>(passes * panels(weight, rows).words.count)));
    made.unjoined_slot = 1;  // a bias and a gain, which in a model are weights
    const Range results = is_sorted() ? Range{0, experts.results} : tokens;
    made.with(tokens, rows, matrix.columns, weights, codebook,
              Operand{2, x, results / experts.sharers * form.row_words(matrix.columns)});
    epilogue.push(made, results, matrix.rows, destination.operand(frame, results, rows, matrix.rows));
    destination.push(made.with(multiplies_y), frame, results);
    return made.with(Operand{2, experts.picks, results}, experts.sharers, piece[2], matrix.words(),
                     Operand{2, experts.order, tokens});
  }

  // For Kernel::ending. Only a product of some size repays a pipeline of its own.
  uint32_t ending(int64_t size, const Abilities& device) const {
    if (!device.is_roomy || size < 1024 * device.parallel_groups) return 0;
    return epilogue.ending(matrix.rows) | part_if(multiplies_y, with_multiplier) |
           part_if(is_sorted(), with_order) | part_if(destination.turns != kit::no_buffer, with_turns) |
           part_if(destination.slots != kit::no_buffer, with_slots);
  }

  // Leaves the input times a gate's multiplier in y, for this product to pick up.
  Product first_pass(int multiplier) {
    multiplies_y = true;
    return {matrix, multiplier, x, form, {}, destination, codebook, false, experts};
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
  const Range stack = {0, product.experts.count};
  if (multiplier != kit::no_buffer &&
      !frame.are_close(product.panels(product.weight, all, stack), product.panels(multiplier, all, stack))) {
    multiply_rows(frame, product.first_pass(multiplier), tokens, kit::no_buffer, norm, dot);
    multiplier = kit::no_buffer;
  }
  RowsShape shape(product.matrix, dot, multiplier != kit::no_buffer, frame.device);
  if (dot) shape.kernel.ending = product.ending(all.count * product.matrix.columns / 2, frame.device);
  frame.cover({{tokens}, {all.count, panel_rows}, {stack.count}}, [&](Piece piece) {
    return product
        .launch(frame, shape.kernel, shape.groups(piece[0].count, piece[1].count),
                piece[0].count * (multiplier != kit::no_buffer ? 2 : 1), piece,
                product.panels(product.weight, piece[1], piece[2]))
        .with(product.panels(multiplier, piece[1], piece[2]),
              Operand{1, norm.gain, {0, product.matrix.columns}}, norm.epsilon);
  });
}

// Many tokens

constexpr std::array method_rows = {"matmul.tiles", "matmul.tiles.f16", "matmul.tiles.dot", "matmul.matrices",
                                    "matmul.tensors"};

const char* row_of(Method method) { return method_rows[static_cast<size_t>(method)]; }

// F32 weights are never rounded. The tensors come second, since they need the weight expanded first.
Method best_method(const kit::Switches& switches, const Matrix& matrix, bool of_experts = false) {
  for (const Method method : {Method::matrices, Method::tensors, Method::dot, Method::f16}) {
    const bool suits = method == Method::dot ? matrix.format->quantised()
                       : method == Method::tensors
                           ? !of_experts && 64 * matrix.rows * matrix.units() <= most_expanded_bytes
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

void multiply_tiles(Frame& frame, Product product, int64_t tokens, int multiplier, Tiling tiling,
                    bool expanded = false) {
  if (multiplier != kit::no_buffer)
    multiply_tiles(frame, product.first_pass(multiplier), tokens, kit::no_buffer, tiling, expanded);
  const Matrix& matrix = product.matrix;
  tiling.kernel.ending = product.ending(matrix.rows * tokens, frame.device);
  frame.cover({{tokens, expanded || product.is_sorted() ? tiling.tokens : 1},
               {matrix.rows, expanded ? tiling.rows : panel_rows},
               {product.experts.count}},
              [&](Piece piece) {
                const Range halves = piece[1] * (16 * matrix.units());
                return product.launch(frame, tiling.kernel, tiling.groups(piece[0].count, piece[1].count), 1,
                                      piece,
                                      expanded ? Operand{0, product.weight, halves, halves.first}
                                               : product.panels(product.weight, piece[1], piece[2]));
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
    multiply_tiles(frame, own, tokens, expands ? multiplier_halves : multiplier,
                   best_tiling(method, matrix, tokens, frame.device), expands);
  };
  steps.add(product.destination.node, launch).format = matrix.format;
}

// With several results for each expert, they are sorted into tiles that share one. Otherwise each streams its
// own.
void emit(const Site& site, const ir::ExpertMatmul& /*op*/) {
  constexpr int64_t most_sorted = 1024;  // as slang/sort_experts.slang has it
  constexpr int64_t largest_tile = 128;
  StepBuilder& steps = site.steps;
  const Matrix matrix = steps.matrix(site.in[1]);
  const int64_t experts = site.type(1).shape[0].constant;
  const Method method = best_method(steps.switches, matrix, true);
  const auto many = experts <= most_sorted && steps.switches.usable(row_of(method))
                        ? steps.switches.usable("expert_matmul.tiles")
                        : std::nullopt;
  const int prepared = many && method != Method::floats ? prepare(site, method) : kit::no_buffer;
  if (prepared != kit::no_buffer) steps.read_buffer(prepared);
  const auto dot = matrix.format->quantised() ? steps.use_if_on("expert_matmul.dot") : std::nullopt;
  if (!dot) steps.use("expert_matmul.rows");
  if (many) steps.use(*many), steps.use(row_of(method));

  const ir::Type* type = &site.made();
  const auto places = [=](int64_t results, int64_t tile) {
    return (results + experts * (tile - 1)) / tile * tile;
  };
  Product product = {
      matrix, site.read(1), site.read(0), {}, {steps, site.group}, {}, steps.codebook(*matrix.format)};
  product.destination.y = site.write();
  product.experts = {experts, site.type(2).columns() / site.type(0).shape[1].constant, site.read(2)};
  const int order =
      steps.new_words([=](ir::Sizes bounds) { return type->rows(bounds) + experts * largest_tile; });
  const auto launch = [=, multiplier = steps.read(site.group.epilogue.multiplier)](Frame& frame) {
    const int64_t results = type->rows(frame.sizes);
    // A tile's rows may lie anywhere, so the whole input and result must be bound.
    const bool fits = 8 * results * std::max(matrix.rows, matrix.columns) <= frame.device.binding_bytes;
    if (!many || !fits || results < 4 * experts || results <= few_tokens * product.experts.sharers)
      return multiply_rows(frame, product, results, multiplier, {}, dot.has_value());
    frame.row = *many;
    const Tiling tiling = best_tiling(method, matrix, results / experts, frame.device, experts);
    const int64_t count = places(results, tiling.tokens);
    frame.cover({{1}}, [&](Piece) {
      return Launch({"sort_experts"}, 1, word_work * static_cast<double>(count))
          .with(results, experts, tiling.tokens, count, Operand{2, product.experts.picks, {0, results}},
                result(order, {0, count}));
    });
    Product own = product;
    own.experts.order = order;
    own.experts.results = results;
    own.form = form_for(method);
    if (prepared != kit::no_buffer) own.x = prepared;
    multiply_tiles(frame, own, count, multiplier, tiling);
  };
  site.add(launch).format = matrix.format;
}

}  // namespace quern::shaders
