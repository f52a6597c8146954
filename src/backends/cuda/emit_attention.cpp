// Positions, caches and attention.
#include <algorithm>

#include "backends/cuda/emit.h"
#include "base/numbers.h"

namespace quern::cuda {
namespace {

static_assert(page_tokens == ir::page_tokens);

// Queries or keys, which may still have to be turned.
struct HeadsOperand {
  HeadsOperand(StepBuilder& steps, ir::Id id) {
    if (id == ir::no_value) return;
    const ir::Node& node = steps.graph[id];
    const bool turns = node.as<ir::Rope>() != nullptr && !steps.is_written(id);
    values = steps.read(turns ? node.operands[0] : id);
    if (!turns) return;
    table = steps.read(node.operands[1]);
    columns = static_cast<int>(steps.graph[node.operands[1]].type.columns());
  }

  Rotations rotations(const Frame& frame) const { return {frame.at(table), columns}; }

  int values = kit::no_buffer;
  int table = kit::no_buffer;
  int columns = 0;
};

HeadsOperand read_heads(StepBuilder& steps, ir::Id id) {
  const HeadsOperand heads(steps, id);
  if (heads.columns > 0) steps.use("fuse.rope");
  return heads;
}

int heads_of(const ir::Type& type) { return static_cast<int>(type.shape.end()[-2].constant); }
int size_of(const ir::Type& type) { return static_cast<int>(type.columns()); }
int64_t tokens_of(const ir::Type& type, ir::Sizes sizes) { return type.rows(sizes) / heads_of(type); }

// Adds the step, which runs the job that make(frame) starts. `keys` has the cache's heads.
void add_attention(const Site& site, const ir::Type& keys, float scale, bool can_tile,
                   std::function<Attention(const Frame&)> make) {
  StepBuilder& steps = site.steps;
  const ir::Type* type = &site.type(0);
  const int group = heads_of(*type) / heads_of(keys);
  const bool fits = can_tile && size_of(keys) <= most_split_head_size && size_of(keys) % 4 == 0;
  const bool is_large = size_of(keys) > most_tiled_head_size;
  const auto many = fits && !is_large && group <= most_tiled_group
                        ? steps.use_first({"attention.warpgroups", "attention.tiles"})
                        : std::nullopt;
  const auto few = fits && splits_shared_bytes(size_of(keys)) <= steps.gpu.shared_bytes
                       ? steps.use_first({"attention.stream", "attention.splits"})
                       : std::nullopt;
  const kit::KernelId otherwise = many ? *many : steps.use("attention.plain");
  if (keys.in_bytes) steps.use(kit::byte_cache_row);
  const auto kernel = [=](ir::Sizes sizes) {
    return few && (is_large || tokens_of(*type, sizes) <= most_split_tokens) ? *few : otherwise;
  };
  const int partials = steps.new_scratch(
      [bytes = few ? attention_partial_bytes(size_of(keys)) : 0](ir::Sizes) { return bytes; });
  const auto launch = [=, make = std::move(make), queries = read_heads(steps, site.in[0]),
                       y = steps.write(site.id), bulk = steps.switches.usable("attention.stream").has_value(),
                       warpgroups =
                           steps.switches.usable("attention.warpgroups").has_value()](const Frame& f) {
    Attention job = make(f);
    job.queries = f.at(queries.values);
    job.rotations = queries.rotations(f);
    job.y = f.at(y);
    job.tokens = tokens_of(*type, f.sizes);
    job.heads = heads_of(*type);
    job.kv_heads = job.heads / group;
    job.head_size = size_of(*type);
    job.scale = scale;
    if (kernel(f.sizes) == few) return attend_in_splits(f.queue, job, f.at(partials), bulk);
    many ? attend_in_tiles(f.queue, job, warpgroups) : attend_plainly(f.queue, job);
  };
  site.add(launch).kernel = kernel;
}

}  // namespace

CellsOperand::CellsOperand(StepBuilder& steps, const kit::Group& group) {
  const ir::Graph& graph = steps.graph;
  const kit::Epilogue& epilogue = group.epilogue;
  if (!steps.switches.usable("fuse.cache") || graph[group.head].as<ir::Matmul>() == nullptr ||
      !steps.read_matrix(graph[group.head].operands[1]).shape.packed() || epilogue.residual != ir::no_value)
    return;
  std::vector<ir::Id> way = {group.result};
  const auto follow = [&]<class Op>(std::type_identity<Op>) {
    const ir::Id reader = steps.sole_reader(way.back());
    const bool found = reader != ir::no_value && graph[reader].as<Op>() != nullptr;
    if (found) way.push_back(reader);
    return found;
  };
  while (follow(std::type_identity<ir::Reshape>())) continue;
  const ir::Id heads = way.back();
  const ir::Id turns = follow(std::type_identity<ir::Rope>()) ? graph[way.back()].operands[1] : ir::no_value;
  const ir::Id stored = way.back();
  if (!follow(std::type_identity<ir::KvWrite>())) return;
  const ir::Id write = way.back();
  const std::vector<ir::Id>& in = graph[write].operands;
  const ir::Type& type = graph[heads].type;
  // The cache changes early, so nothing else may want its old version.
  if (graph[write].type.in_bytes || type.inner() != graph[group.result].type.columns() ||
      size_of(type) != padded_head_size(size_of(type)) || steps.sole_reader(in[0]) != write ||
      !steps.is_written(in[0]) || !steps.is_written(in[3]) ||
      (turns != ir::no_value && (!steps.is_written(turns) || size_of(graph[turns].type) % 4 != 0)))
    return;
  steps.use("fuse.cache");
  way.pop_back();
  for (const ir::Id id : way) steps.absorb(id);
  shape = {.heads = heads_of(type), .head_size = size_of(type), .of_values = stored == in[2]};
  if (turns != ir::no_value) shape.rotations.columns = size_of(graph[turns].type);
  // Once both halves go straight there, the write has nothing left to do.
  cache = steps.write_in_place(steps.is_absorbed(in[1]) && steps.is_absorbed(in[2]) ? write : in[0], in[0]);
  slots = steps.read(in[3]);
  table = steps.read(turns);
}

Cells CellsOperand::at(const Frame& frame) const {
  Cells cells = shape;
  cells.cache = frame.at<void>(cache);
  cells.slots = frame.at<int32_t>(slots);
  cells.rotations.table = frame.at(table);
  return cells;
}

bool is_left_to_its_reader(const StepBuilder& steps, ir::Id rope) {
  const ir::Id reader = steps.sole_reader(rope);
  if (steps.graph[rope].as<ir::Rope>() == nullptr || reader == ir::no_value ||
      !steps.switches.usable("fuse.rope"))
    return false;
  const ir::Node& node = steps.graph[reader];
  return (node.as<ir::Attention>() != nullptr && node.operands[0] == rope) ||
         (node.as<ir::KvWrite>() != nullptr && node.operands[1] == rope);
}

void emit(const Site& site, const ir::Rotations& op) {
  site.add([positions = site.read(0), frequencies = site.steps.read_numbers(op.frequencies), y = site.write(),
            &type = site.made()](const Frame& f) {
    write_rotations(f.queue, f.at<int32_t>(positions), type.rows(f.sizes), f.at(frequencies),
                    size_of(type) / 2, f.at(y));
  });
}

void emit(const Site& site, const ir::Rope& /*op*/) {
  const HeadsOperand x(site.steps, site.id);
  site.add([x, y = site.write(), &type = site.made()](const Frame& f) {
    rotate(f.queue, f.at(x.values), x.rotations(f), tokens_of(type, f.sizes), heads_of(type), size_of(type),
           f.at(y));
  });
}

void emit(const Site& site, const ir::KvWrite& /*op*/) {
  StepBuilder& steps = site.steps;
  const bool in_bytes = site.made().in_bytes;
  if (in_bytes) steps.use(kit::byte_cache_row);
  const auto unless_absorbed = [&](ir::Id id) { return steps.is_absorbed(id) ? ir::no_value : id; };
  steps.add(site.id, site.type(1),
            [in_bytes, keys = read_heads(steps, unless_absorbed(site.in[1])),
             values = steps.read(unless_absorbed(site.in[2])), slots = site.read(3),
             cache = steps.write_in_place(site.id, site.in[0]), &type = site.type(1)](const Frame& f) {
              const Cells cells = {f.at<void>(cache), f.at<int32_t>(slots), keys.rotations(f),
                                   heads_of(type),    size_of(type),        false,
                                   in_bytes};
              write_cache(f.queue, {cells, f.at(keys.values), f.at(values), tokens_of(type, f.sizes), 0});
            });
}

void emit(const Site& site, const ir::Attention& op) {
  const bool early = std::ranges::all_of(std::span(site.in).subspan(2, 3),
                                         [&](ir::Id id) { return site.steps.graph[id].operands.empty(); });
  add_attention(site, site.type(1), op.scale, true,
                [&op, early, cache = site.read(1), positions = site.read(2), starts = site.read(3),
                 table = site.read(4), sinks = site.in.size() == 6 ? site.read(5) : kit::no_buffer,
                 in_bytes = site.type(1).in_bytes](const Frame& f) {
                  return Attention{.cache = f.at<void>(cache),
                                   .window = op.window,
                                   .cap = op.cap,
                                   .sinks = f.at(sinks),
                                   .in_bytes = in_bytes,
                                   .positions = f.at<int32_t>(positions),
                                   .table_starts = f.at<int32_t>(starts),
                                   .page_table = f.at<int32_t>(table),
                                   .has_early_tables = early};
                });
}

// Keys and values first go into pages of their own.
void emit(const Site& site, const ir::FullAttention& op) {
  StepBuilder& steps = site.steps;
  const ir::Type* type = &site.type(1);
  const ir::Dim items = type->rank() == 4 ? type->shape[0] : 1;
  const ir::Dim count = type->shape.end()[-3];
  steps.use("full_attention.pages");
  const int pages = steps.new_scratch([=](ir::Sizes sizes) {
    return 4 * items.at(sizes) * round_up(count.at(sizes), page_tokens) * heads_of(*type) *
           padded_head_size(type->columns());
  });
  steps.add(site.id, *type, [=, keys = site.read(1), values = site.read(2)](const Frame& f) {
    const Cells cells = {.cache = f.at<void>(pages), .heads = heads_of(*type), .head_size = size_of(*type)};
    write_cache(f.queue, {cells, f.at(keys), f.at(values), tokens_of(*type, f.sizes), count.at(f.sizes)});
  });

  const bool relative = site.in.size() == 5;
  steps.read_buffer(pages);
  add_attention(site, *type, op.scale, !relative,
                [=, causal = op.causal != 0, length = site.type(0).shape.end()[-3],
                 queries = steps.read(relative ? site.in[3] : ir::no_value),
                 keys = steps.read(relative ? site.in[4] : ir::no_value)](const Frame& f) {
                  return Attention{.cache = f.at<void>(pages),
                                   .length = length.at(f.sizes),
                                   .keys = count.at(f.sizes),
                                   .causal = causal,
                                   .position_queries = f.at(queries),
                                   .position_keys = f.at(keys)};
                });
}

}  // namespace quern::cuda
