// Products, and what prepares their input.
#include <algorithm>

#include "backends/cuda/emit.h"

namespace quern::cuda {
namespace {

struct ProductOperand {
  ProductOperand(StepBuilder& steps, const kit::Group& group)
      : weight(steps.read_matrix(steps.graph[group.head].operands[1])),
        multiplier(steps.read_matrix(group.epilogue.multiplier).buffer),
        epilogue(steps, group),
        cells(steps, group),
        y(cells.cache == kit::no_buffer ? steps.write(group.result) : kit::no_buffer) {}

  Product at(const Frame& frame) const {
    return {weight.at(frame), frame.at<uint8_t>(multiplier), epilogue.at(frame), frame.at(y),
            cells.at(frame)};
  }

  MatrixOperand weight;
  int multiplier;
  EpilogueOperand epilogue;
  CellsOperand cells;
  int y;
};

// A value, or if it has no memory the norm that makes it.
struct RowsOperand {
  RowsOperand(StepBuilder& steps, ir::Id id) {
    const ir::Node& node = steps.graph[id];
    x = steps.read(steps.is_written(id) ? id : node.operands[0]);
    if (steps.is_written(id)) return;
    gain = steps.read(node.operands[1]);
    const auto* layer_norm = node.as<ir::LayerNorm>();
    if (layer_norm != nullptr) bias = steps.read(node.operands[2]);
    epsilon = layer_norm != nullptr ? layer_norm->epsilon : node.as<ir::RmsNorm>()->epsilon;
  }

  Rows at(const Frame& frame) const { return {frame.at(x), frame.at(gain), frame.at(bias), epsilon}; }

  int x, gain = kit::no_buffer, bias = kit::no_buffer;
  float epsilon = 0;
};

// The site's product, and later ones of the same input that can run now too: queries, keys and values.
std::vector<const kit::Group*> siblings_of(const Site& site) {
  StepBuilder& steps = site.steps;
  const auto can_join = [&](const kit::Group& group) {
    const ir::Node& head = steps.graph[group.head];
    const kit::Epilogue& epilogue = group.epilogue;
    if (head.as<ir::Matmul>() == nullptr || head.operands[0] != site.in[0]) return false;
    const Matrix weight = steps.read_matrix(head.operands[1]).shape;
    return weight.packed() && weight.plain() == steps.read_matrix(site.in[1]).shape.plain() &&
           epilogue.multiplier == ir::no_value && epilogue.residual == ir::no_value &&
           (epilogue.bias == ir::no_value || steps.is_written(epilogue.bias)) && !steps.is_done(group.result);
  };
  std::vector<const kit::Group*> siblings = {&site.group};
  if (!can_join(site.group) || !steps.switches.usable("fuse.siblings")) return siblings;
  constexpr ptrdiff_t reach = 64;  // further on, the result would hold its memory for long
  const kit::Group* end = &site.group + std::min(reach, std::to_address(steps.groups.end()) - &site.group);
  for (const kit::Group* group = &site.group + 1; group < end && siblings.size() < Products::most; ++group) {
    if (can_join(*group)) siblings.push_back(group);
  }
  return siblings;
}

void emit_norm(const Site& site) {
  StepBuilder& steps = site.steps;
  const RowsOperand rows(steps, site.id);
  const bool halves_too = steps.needs_halves(site.id) && steps.use_if_on("fuse.halve");
  const HalvesOperand halves = halves_too ? steps.write_halves(site.id) : HalvesOperand{.type = &site.made()};
  const bool floats_too = !halves_too || steps.needs_floats(site.id) || !steps.switches.usable("fuse.norm");
  const int y = floats_too ? steps.write(site.id) : kit::no_buffer;
  Step& step = site.add([=](const Frame& f) { write_rows(f.queue, rows.at(f), f.at(y), halves.at(f)); });
  if (!floats_too) step.idle_rows = halves.most_held_rows;
}

void emit_float_product(const Site& site) {
  site.steps.use("matmul.floats");
  site.add([product = ProductOperand(site.steps, site.group), x = site.read(0),
            &type = site.type(0)](const Frame& f) {
    multiply_floats(f.queue, {{product.at(f)}, 1, type.rows(f.sizes)}, f.at(x));
  });
}

}  // namespace

void emit_halves(StepBuilder& steps, ir::Id id) {
  if (!steps.needs_halves(id)) return;
  steps.use("halve");
  const HalvesOperand halves = steps.write_halves(id);
  const auto launch = [halves, x = steps.read(id)](const Frame& f) {
    write_rows(f.queue, {f.at(x)}, nullptr, halves.at(f));
  };
  steps.add(id, *halves.type, launch).idle_rows = halves.most_held_rows;
}

void emit(const Site& site, const ir::RmsNorm& /*op*/) { emit_norm(site); }
void emit(const Site& site, const ir::LayerNorm& /*op*/) { emit_norm(site); }

void emit(const Site& site, const ir::Matmul& /*op*/) {
  StepBuilder& steps = site.steps;
  if (!steps.read_matrix(site.in[1]).shape.packed()) return emit_float_product(site);
  const std::vector<const kit::Group*> siblings = siblings_of(site);
  const auto use_rows = [&] {
    const kit::KernelId many =
        steps.use(steps.switches.usable("matmul.warpgroups") ? "matmul.warpgroups" : "matmul.tiles");
    const kit::KernelId few = steps.use_first({"matmul.stream", "matmul.rows"}).value_or(many);
    if (siblings.size() > 1) steps.use("fuse.siblings");
    if (!steps.is_written(site.in[0])) steps.use("fuse.norm");
    return std::pair(few, many);
  };
  const auto kernels = use_rows();
  std::vector<ProductOperand> products;
  Products shapes;
  for (const kit::Group* group : siblings) {
    const ProductOperand& product = products.emplace_back(steps, *group);
    shapes.each[shapes.count++] = {product.weight.shape};
    if (product.multiplier != kit::no_buffer) shapes.each[0].weight.rows *= 2;
  }
  const HalvesOperand halves = steps.read_halves(site.in[0]);
  const int partials =
      steps.new_scratch([shapes, halves, count = steps.gpu.multiprocessors](ir::Sizes bounds) {
        Products job = shapes;
        job.tokens = halves.type->rows(bounds);
        return partial_bytes(job, count);
      });
  const auto launch = [=, rows = RowsOperand(steps, site.in[0]),
                       bulk = steps.switches.usable("matmul.stream").has_value(),
                       warpgroups = steps.switches.usable("matmul.warpgroups").has_value()](const Frame& f) {
    Products job = {.tokens = halves.type->rows(f.sizes)};
    for (const ProductOperand& product : products) job.each[job.count++] = product.at(f);
    if (!halves.is_used(f.sizes)) return multiply_rows(f.queue, job, rows.at(f), bulk);
    multiply_tiles(f.queue, job, halves.at(f), f.at(partials), warpgroups);
  };
  site.add(launch).kernel = [=](ir::Sizes sizes) {
    return halves.is_used(sizes) ? kernels.second : kernels.first;
  };
  for (const kit::Group* group : std::span(siblings).subspan(1)) {
    use_rows();
    steps.add(group->result, site.made(), {});
  }
}

// With more rows than experts, rows are sorted into tiles that share an expert. Otherwise each streams its
// own.
void emit(const Site& site, const ir::ExpertMatmul& /*op*/) {
  StepBuilder& steps = site.steps;
  const kit::KernelId few = steps.use("expert_matmul.rows");
  const bool packed = steps.read_matrix(site.in[1]).shape.packed();
  const bool bulk = packed && steps.use_if_on("matmul.stream");
  const int64_t experts = site.type(1).shape[0].constant;
  const auto many =
      packed && experts <= most_sorted_experts ? steps.use_if_on("expert_matmul.tiles") : std::nullopt;
  const bool warpgroups = many && steps.use_if_on("matmul.warpgroups");
  const int64_t sharers = site.type(2).columns() / site.type(0).shape[1].constant;
  const ir::Type* type = &site.made();
  const auto sorts = [=](ir::Sizes sizes) {
    return many && type->rows(sizes) > std::max<int64_t>(experts, 32);
  };
  const auto in_tiles_of = [=, columns = site.type(0).columns()](int tile, ir::Sizes sizes) {
    return Halves{nullptr, sorts(sizes) ? (type->rows(sizes) + experts * (tile - 1)) / tile * tile : 0,
                  columns, tile};
  };
  const auto sorted = [=](ir::Sizes sizes) {
    return in_tiles_of(type->rows(sizes) > 48 * experts ? Halves::most_tile_rows : Halves::few_rows, sizes);
  };
  const auto largest = [=](ir::Sizes bounds) {
    return std::ranges::max({sorted(bounds), in_tiles_of(Halves::few_rows, bounds)}, {}, &Halves::rows);
  };
  const int order = steps.new_scratch([=](ir::Sizes bounds) { return 4 * largest(bounds).rows; });
  const int halves = steps.new_scratch([=](ir::Sizes bounds) { return largest(bounds).bytes(); });
  const auto launch = [=, product = ProductOperand(steps, site.group), x = site.read(0),
                       picks = site.read(2)](const Frame& f) {
    Products job = {{product.at(f)}, 1, type->rows(f.sizes), f.at<int32_t>(picks), sharers};
    if (!sorts(f.sizes))
      return packed ? multiply_rows(f.queue, job, {f.at(x)}, bulk) : multiply_floats(f.queue, job, f.at(x));
    Halves input = sorted(f.sizes);
    input.data = f.at<void>(halves);
    sort_by_expert(f.queue, job.experts, static_cast<int>(job.tokens), static_cast<int>(experts), input,
                   f.at<int32_t>(order));
    job.order = f.at<int32_t>(order);
    job.tokens = input.rows;
    write_rows(f.queue, {f.at(x)}, nullptr, input, {job.order, static_cast<int>(sharers)});
    multiply_tiles(f.queue, job, input, nullptr, warpgroups);
  };
  site.add(launch).kernel = [=](ir::Sizes sizes) { return sorts(sizes) ? many.value_or(few) : few; };
}

void emit(const Site& site, const ir::MixExperts& /*op*/) {
  site.add([epilogue = EpilogueOperand(site.steps, site.group), x = site.read(0), logits = site.read(1),
            picks = site.read(2), y = site.write(), experts = site.type(1).columns(),
            &type = site.type(0)](const Frame& f) {
    mix_experts(f.queue, {f.at(x), f.at(logits), f.at<int32_t>(picks), f.at(epilogue.residual), f.at(y),
                          type.shape[0].at(f.sizes), type.shape[1].constant, experts, type.columns()});
  });
}

}  // namespace quern::cuda
