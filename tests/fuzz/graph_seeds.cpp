// graph_seeds FOLDER: writes small graphs that use every op to FOLDER/graph, and the ops' names to
// FOLDER/graph.dict.
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "ir/builder.h"
#include "ir/serialise.h"

namespace quern::ir {
namespace {

// A graph with one symbol, n.
struct Seed : Builder {
  Dim n = symbol("n");

  Value floats(Shape shape) { return add(Input{"x", Kind::floats, std::move(shape)}); }
  Value indices(Shape shape) { return add(Input{"i", Kind::indices, std::move(shape)}); }
  Value weight(Shape shape, const Format& stored = format::f16) {
    return add(Weight{"w", &stored, Kind::weight, std::move(shape)});
  }
};

Window along_time() { return {{3, 2, 1, 1}}; }
Window over_image() { return {{2}, {3, 2, 1, 0, 2}}; }

constexpr Value (*seeds[])(Seed&) = {
    [](Seed& s) { return silu(s.floats({s.n, 4})) + 2.0F; },
    [](Seed& s) { return softmax(sum(s.floats({s.n, 3, 4}), 1)); },
    [](Seed& s) { return gather(s.weight({8, 32}, format::q4_0), s.indices({s.n})); },
    [](Seed& s) { return matmul(s.floats({s.n, 32}), slice(s.weight({8, 64}, format::q8_0), 32, 32)); },
    [](Seed& s) { return matmul(s.floats({6}), reshape(transpose(s.weight({2, 3, 4}), {2, 0, 1}), {4, 6})); },
    [](Seed& s) {
      return apply(ExpertMatmul{}, s.floats({s.n, 1, 4}), s.weight({3, 5, 4}), s.indices({s.n, 2}));
    },
    [](Seed& s) {
      const Value x = s.floats({s.n, 5});
      return take(x, top_k(x, 2));
    },
    [](Seed& s) { return reshape(slice(s.floats({s.n, 6}), 1, 0, 0, 2), {s.n / 2 * 3, 2}); },
    [](Seed& s) {
      return apply(Concat{1}, transpose(s.floats({s.n, 2, 3}), {0, 2, 1}), s.floats({s.n, 1, 2}));
    },
    [](Seed& s) { return apply(OverlapAdd{along_time()}, apply(Windows{along_time()}, s.floats({s.n, 2}))); },
    [](Seed& s) { return rope(s.floats({s.n, 2, 4}), apply(Rotations{{1.0F, 0.1F}}, s.indices({s.n}))); },
    [](Seed& s) {
      const Value x = s.floats({s.n, 2, 4});
      const Value places = s.indices({s.n});
      const Value cache = apply(KvWrite{}, s.add(KvCache{{3, 2, 4}}), x, x, places);
      return apply(Attention{0.5F, 7}, x, cache, places, places, places);
    },
    [](Seed& s) {
      const Value x = s.floats({s.n, 2, 4});
      return apply(FullAttention{}, x, x, x, x, s.floats({s.n * 2 - 1, 2, 4}));
    },
    [](Seed& s) {
      const Value x = s.floats({s.n, 2, 32});
      const Value places = s.indices({s.n});
      const Value cache = apply(KvWrite{}, s.add(ByteKvCache{{{3, 2, 32}}}), x, x, places);
      return apply(DampedAttention{{0.5F, 7, 2}}, x, cache, places, places, places, s.floats({2}));
    },
    [](Seed& s) {
      const Value slots = s.indices({s.n});
      return apply(CausalConv{1}, s.add(State{{3, 2, 4}}), s.floats({s.n, 4}), s.floats({3, 4}), slots,
                   slots);
    },
    [](Seed& s) {
      const Value slots = s.indices({s.n});
      const Value rates = s.floats({s.n, 2});
      return apply(GatedDelta{0.5F}, s.add(State{{3, 2, 4, 5}}), s.floats({s.n, 18}), rates, rates,
                   s.floats({2}), slots, slots);
    },
    [](Seed& s) {
      const Value logits = s.floats({s.n, 5});
      return apply(MixExperts{}, s.floats({s.n, 2, 4}), logits, top_k(logits, 2));
    },
    [](Seed& s) { return apply(Conv{along_time(), 2}, s.floats({s.n, 4}), s.weight({6, 6})); },
    [](Seed& s) { return apply(Conv{over_image()}, s.floats({s.n, 4, 8, 1}), s.weight({2, 6})); },
    [](Seed& s) { return apply(DepthwiseConv{along_time()}, s.floats({s.n, 4}), s.floats({3, 4})); },
    [](Seed& s) { return apply(ConvTranspose{along_time(), 2}, s.floats({s.n, 4}), s.weight({6, 2})); },
    [](Seed& s) { return apply(ConvTranspose{along_time(), 2}, s.floats({s.n, 2}), s.weight({12, 1})); },
    [](Seed& s) { return apply(Pool{Pool::Function::max, over_image()}, s.floats({4, 8, 2})); },
    [](Seed& s) {
      const Value gain = s.floats({4});
      return apply(GroupNorm{2, 0.5F}, s.floats({s.n, 3, 4}), gain, gain);
    },
    [](Seed& s) {
      const Value gain = s.floats({4});
      return apply(LayerNorm{0.5F}, apply(RmsNorm{0.25F}, s.floats({s.n, 4}), gain), gain, gain);
    },
};

void write(const Path& path, const auto& content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

void write_seeds(const Path& folder) {
  create_directories(folder / "graph");
  std::set<std::string_view> used;
  for (int number = 0; const auto build : seeds) {
    Seed seed;
    const Graph graph = seed.finish({build(seed)});
    write(folder / "graph" / std::to_string(number++), serialise(graph));
    for (Id id = 0; id < graph.size(); ++id) used.insert(name_of(graph[id].op));
  }
  std::string words;
  for (const Op& op : all_ops()) {
    const std::string_view name = name_of(op);
    if (!used.contains(name)) fail(Code::internal, "no seed has the op {}: add one to graph_seeds.cpp", name);
    words += fmt::format("\"\\x{:02X}\\x00\\x00\\x00{}\"\n", name.size(), name);
  }
  write(folder / "graph.dict", words);
}

}  // namespace
}  // namespace quern::ir

int main(int count, char** arguments) {
  if (count != 2) return 2;
  try {
    quern::ir::write_seeds(arguments[1]);
  } catch (...) {
    std::fputs(quern::current_error().what(), stderr);
    return 1;
  }
}
