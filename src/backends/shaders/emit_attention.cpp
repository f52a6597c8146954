// Positions, caches and attention.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "backends/shaders/emit.h"

namespace quern::shaders {
namespace {

static_assert(ir::page_tokens == 64, "slang/cells.slang must follow");

constexpr int64_t most_splits = 128;
constexpr int64_t most_tile_rows = 4;  // of attend_rows
constexpr int64_t most_matrix_head_size = 128;

int64_t groups_when_split(const Abilities& device) { return 8 * device.parallel_groups; }
int64_t heads_of(const ir::Type& type) { return type.shape.end()[-2].constant; }
int64_t tokens_of(const ir::Type& type, ir::Sizes sizes) { return type.rows(sizes) / heads_of(type); }

// Without `slots`, each sequence of `length` tokens starts a new page.
void write_cells(Frame& frame, const ir::Type& type, int x, Cache cache, bool of_keys, int64_t pages,
                 int slots, int64_t length) {
  const int64_t words = head_words(pages, type.columns(), cache.in_bytes);
  frame.cover({{tokens_of(type, frame.sizes)}, {heads_of(type)}}, [&](Piece piece) {
    const int64_t quads = piece[0].count * piece[1].count * divide_up(type.columns(), 8);
    return Launch({"write_cache"}, divide_up(quads, 128), 12 * word_work * static_cast<double>(quads))
        .with(piece[0], piece[1], heads_of(type), type.columns(), words / 4, of_keys, cache.in_bytes, length,
              Operand{1, slots, piece[0]}, Operand{2, x, piece[0] * (heads_of(type) * type.columns())},
              result(of_keys ? cache.keys : cache.values, piece[1] * words));
  });
}

// What differs between attention with a page table and without.
struct Keys {
  int64_t pages;    // of each head
  int64_t longest;  // no query sees more
  int64_t table_entries = 0;
  int64_t length = 1;
};

struct Attention {
  const ir::Type* type;  // of the queries
  int64_t kv_heads;
  float scale;
  float cap = 0;
  int64_t window = 0;
  bool causal = false;
  Cache cache;
  int queries = kit::no_buffer, positions = kit::no_buffer, table_starts = kit::no_buffer,
      page_table = kit::no_buffer;
  int position_queries = kit::no_buffer, position_keys = kit::no_buffer;
  int sinks = kit::no_buffer, parts = kit::no_buffer, y = kit::no_buffer;

  int64_t heads() const { return heads_of(*type); }
  int64_t group() const { return heads() / kv_heads; }
  int64_t size() const { return type->columns(); }
  int64_t width() const { return divide_up(size(), 8); }
  int64_t part_words() const { return 8 * width() + 4; }

  void launch(Frame& frame, const Keys& keys, Kernel kernel, int64_t tile_rows, int64_t splits) const {
    kernel.constants.insert(kernel.constants.begin(), {cache.in_bytes, cap != 0});
    const int64_t words = head_words(keys.pages, size(), cache.in_bytes);
    const int64_t token_words = heads() * size();
    frame.cover(
        {{tokens_of(*type, frame.sizes), divide_up(tile_rows, group())}, {kv_heads}}, [&](Piece piece) {
          const int64_t rows = piece[0].count * group();
          return Launch(kernel, divide_up(rows, tile_rows) * piece[1].count * splits,
                        8 * static_cast<double>(rows * piece[1].count * size()) *
                            static_cast<double>(keys.longest))
              .with(piece[0], piece[1], heads(), group(), size(), words / 4, scale, cap,
                    std::min<int64_t>(window, INT32_MAX), splits, keys.length, keys.longest, causal,
                    Operand{0, cache.keys, piece[1] * words}, Operand{1, cache.values, piece[1] * words},
                    Operand{2, queries, piece[0] * token_words}, Operand{2, positions, piece[0]},
                    Operand{2, table_starts, piece[0]}, Operand{2, page_table, {0, keys.table_entries}},
                    Operand{2, position_queries, piece[0] * token_words},
                    Operand{2, position_keys, {0, (2 * keys.length - 1) * token_words}},
                    Operand{2, sinks, {0, heads()}},
                    splits == 1 ? result(y, piece[0] * token_words)
                                : result(parts, piece[0] * (heads() * splits * part_words())));
        });
  }

  // Queries share their loads only as far as that leaves the device full. A few tokens split their keys for
  // it.
  void attend_by_rows(Frame& frame, const Keys& keys, const std::string& shader) const {
    const int64_t tokens = tokens_of(*type, frame.sizes);
    const int64_t wanted = 2 * frame.device.parallel_groups;
    const int64_t possible =
        tokens <= few_tokens && keys.longest > 256 ? std::min(divide_up(keys.longest, 128), most_splits) : 1;
    int64_t tile_rows = most_tile_rows;
    while (tile_rows > 1 && (tile_rows * width() > 128 || tokens * heads() * possible < wanted * tile_rows ||
                             (tokens <= few_tokens && group() % tile_rows != 0)))
      tile_rows /= 2;
    const int64_t splits = std::min(possible, divide_up(groups_when_split(frame.device) * tile_rows,
                                                        std::max<int64_t>(tokens * heads(), 1)));
    // A small device is slow to build pipelines, so its rarer sizes of head share one.
    const bool has_own = frame.device.is_roomy || size() % 64 == 0;
    launch(frame, keys,
           {shader,
            {static_cast<uint32_t>(tile_rows), static_cast<uint32_t>(has_own ? width() : 0),
             position_keys != kit::no_buffer ? 1U : 0U}},
           tile_rows, splits);
    if (splits == 1) return;
    frame.cover({{tokens * heads()}}, [&](Piece piece) {
      const Range words = piece[0] * (splits * part_words());
      return Launch({"merge_splits"}, piece[0].count, word_work * static_cast<double>(words.count))
          .with(piece[0].first, splits, size(), Operand{2, parts, words}, result(y, piece[0] * size()));
    });
  }

  void attend_by_matrices(Frame& frame, const Keys& keys, bool tensors) const {
    if (tensors)
      return launch(frame, keys, {sized("attend_tensors", {64, 64, size() <= 64 ? 64 : 128})}, 64, 1);
    const auto lanes = static_cast<uint32_t>(frame.device.lanes);
    launch(frame, keys,
           {sized("attend_matrices", frame.device.matrix),
            {static_cast<uint32_t>(round_up(width(), 2))},
            4 * lanes,
            lanes},
           4 * frame.device.matrix.m, 1);
  }
};

void add_attention(const Site& site, Attention job, std::function<Keys(const Frame&)> keys_at) {
  StepBuilder& steps = site.steps;
  const std::string shader = "attend_rows" + site.use_best_sums("attention.rows");
  const bool fits = job.size() <= most_matrix_head_size && job.position_keys == kit::no_buffer;
  const auto tensors = fits ? steps.use_if_on("attention.tensors") : std::nullopt;
  const auto many = fits && !tensors ? steps.use_if_on("attention.matrices") : tensors;
  if (job.cache.in_bytes) steps.use(kit::byte_cache_row);
  steps.read_buffer(job.cache.keys);
  steps.read_buffer(job.cache.values);
  job.queries = site.read(0);
  job.parts = steps.new_words([job, splitting = groups_when_split(steps.device)](ir::Sizes bounds) {
    const int64_t rows = std::min(tokens_of(*job.type, bounds), few_tokens) * job.heads();
    return std::min(rows * most_splits, rows + most_tile_rows * splitting) * job.part_words();
  });
  job.y = site.write();
  site.add([=, keys_at = std::move(keys_at)](Frame& frame) {
    if (!many || tokens_of(*job.type, frame.sizes) <= few_tokens)
      return job.attend_by_rows(frame, keys_at(frame), shader);
    frame.row = *many;
    job.attend_by_matrices(frame, keys_at(frame), tensors.has_value());
  });
}

}  // namespace

// Position x frequency loses too much in F32, so the shader gets turns as fractions of 64 bits.
void emit(const Site& site, const ir::Rotations& op) {
  std::vector<uint32_t> rates;
  for (const float frequency : op.frequencies) {
    double turns = std::isfinite(frequency) ? frequency / (2 * std::numbers::pi) : 0;
    for (int word = 0; word < 2; ++word) {
      turns = (turns - std::floor(turns)) * 0x1p32;
      rates.push_back(static_cast<uint32_t>(std::min(turns, 0x1p32 - 1)));
    }
  }
  const int64_t pairs = std::ssize(op.frequencies);
  site.add([pairs, positions = site.read(0), rates = site.steps.read_numbers(std::move(rates)),
            y = site.write(), &type = site.made()](Frame& frame) {
    frame.for_items({"rotations"}, type.rows(frame.sizes) * pairs, 4 * word_work,
                    [&](Range items, Launch& launch) {
                      launch.with(pairs, Operand{1, rates, {0, 2 * pairs}},
                                  Operand{2, positions, items / pairs}, result(y, items * 2));
                    });
  });
}

void emit(const Site& site, const ir::Rope& /*op*/) {
  site.add([x = site.read(0), turns = site.read(1), turned = site.type(1).columns(), y = site.write(),
            &type = site.made()](Frame& frame) {
    const int64_t runs = divide_up(type.columns(), 4);
    frame.for_items({"rope"}, type.rows(frame.sizes) * runs, 12 * word_work,
                    [&](Range items, Launch& launch) {
                      const Range rows = items / runs;
                      launch.with(heads_of(type), type.columns(), turned,
                                  Operand{1, turns, rows / heads_of(type) * turned},
                                  Operand{2, x, rows * type.columns()}, result(y, rows * type.columns()));
                    });
  });
}

void emit(const Site& site, const ir::KvWrite& /*op*/) {
  StepBuilder& steps = site.steps;
  const Cache cache = steps.cache(site.in[0]);
  steps.alias(site.id, site.in[0]);
  if (cache.in_bytes) steps.use(kit::byte_cache_row);
  std::array sources = {kit::no_buffer, kit::no_buffer};
  for (const size_t half : {0, 1}) {
    if (steps.is_absorbed(site.in[1 + half])) continue;
    sources[half] = site.read(1 + half);
    steps.write_buffer(half == 0 ? cache.keys : cache.values);
  }
  site.add([=, slots = site.read(3), pages = site.made().shape[0], &type = site.type(1)](Frame& frame) {
    for (const size_t half : {0, 1}) {
      if (sources[half] != kit::no_buffer)
        write_cells(frame, type, sources[half], cache, half == 0, pages.at(frame.bounds), slots, 1);
    }
  });
}

void emit(const Site& site, const ir::Attention& op) {
  // The cache has the other bindings, so sinks must lie among the working memory.
  int sinks = kit::no_buffer;
  if (const int64_t heads = heads_of(site.type(0)); site.in.size() == 6) {
    site.steps.use("attention.rows");
    sinks = site.steps.new_words([=](ir::Sizes) { return heads; });
    site.add([=, stored = site.read(5)](Frame& frame) { copy_words(frame, stored, sinks, {0, heads}); });
    site.steps.read_buffer(sinks);
  }
  const Attention job = {.type = &site.type(0),
                         .kv_heads = heads_of(site.type(1)),
                         .scale = op.scale,
                         .cap = op.cap,
                         .window = op.window,
                         .cache = site.steps.cache(site.in[1]),
                         .positions = site.read(2),
                         .table_starts = site.read(3),
                         .page_table = site.read(4),
                         .sinks = sinks};
  add_attention(site, job, [pages = site.type(1).shape[0], &table = site.type(4), &op](const Frame& frame) {
    const int64_t entries = table.elements(frame.sizes);
    return Keys{pages.at(frame.bounds),
                std::min<int64_t>(entries * ir::page_tokens, op.window > 0 ? op.window : INT64_MAX), entries};
  });
}

// Keys and values first go into pages of their own.
void emit(const Site& site, const ir::FullAttention& op) {
  StepBuilder& steps = site.steps;
  const ir::Type* type = &site.type(1);
  const ir::Dim count = type->shape.end()[-3];
  const auto pages = [count, items = type->rank() == 4 ? type->shape[0] : 1](ir::Sizes sizes) {
    return items.at(sizes) * divide_up(count.at(sizes), ir::page_tokens);
  };
  const auto words = [=](ir::Sizes bounds) {
    return heads_of(*type) * head_words(pages(bounds), type->columns());
  };
  steps.use("full_attention.pages");
  const Cache cache = {steps.new_words(words), steps.new_words(words)};
  site.add([=, keys = site.read(1), values = site.read(2)](Frame& frame) {
    write_cells(frame, *type, keys, cache, true, pages(frame.sizes), kit::no_buffer, count.at(frame.sizes));
    write_cells(frame, *type, values, cache, false, pages(frame.sizes), kit::no_buffer,
                count.at(frame.sizes));
  });

  Attention job = {.type = &site.type(0),
                   .kv_heads = heads_of(*type),
                   .scale = op.scale,
                   .causal = op.causal != 0,
                   .cache = cache};
  if (site.in.size() == 5) job.position_queries = site.read(3), job.position_keys = site.read(4);
  add_attention(site, job, [=, length = site.type(0).shape.end()[-3]](const Frame& frame) {
    return Keys{pages(frame.sizes), count.at(frame.sizes), 0, length.at(frame.sizes)};
  });
}

}  // namespace quern::shaders
