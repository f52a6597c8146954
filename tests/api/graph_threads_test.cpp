// Objects move between threads, are shared by them, and are destroyed in any order.
#include "api/scripted_model.h"  // first, since the library's own Error and the public one share a name

#include <quern/graph.hpp>

#include <algorithm>
#include <array>
#include <future>
#include <latch>
#include <numeric>
#include <thread>

namespace {

namespace q = quern::v1;
using quern::ScriptedModel;
using Floats = std::vector<float>;

// The thread has ended when this returns, and with it anything that was its own.
template <class Work>
auto on_another_thread(Work work) {
  return std::async(std::launch::async, work).get();
}

template <class Work>
void on_threads_at_once(Work work) {
  constexpr int count = 4;
  std::latch ready(count);
  std::array<std::jthread, count> threads;
  for (int index = 0; index < count; ++index) {
    threads[index] = std::jthread([&, index] {
      ready.arrive_and_wait();
      work(index);
    });
  }
}

class GraphThreads : public quern::WithModel {
 protected:
  static constexpr int64_t width = 320, most_tokens = 12;

  static q::Graph graph_of(const q::Tensors& tensors) {
    q::Graph graph("shared", tensors);
    const q::Value ids = graph.input("ids", {graph.symbol("tokens")}, QUERN_INPUT_INDICES);
    const q::Value x = gather(graph.weight("output.weight", {ScriptedModel::token_count, width}), ids);
    const q::Value filter = slice(graph.weight("blk.0.attn_k.weight", {width, width}), 0, 1, 3);
    const q::Value mixed = q::op("depthwise_conv", {x, filter}, q::Window{3}.padding(1).attributes());
    graph.output(linear(mixed, graph.weight("blk.0.attn_q.weight", {width, width})));
    return graph;
  }

  static std::vector<int32_t> tokens_for(int seed) {
    std::vector<int32_t> tokens(most_tokens - seed);
    std::iota(tokens.begin(), tokens.end(), 10 * seed);
    return tokens;
  }

  static Floats run(q::Instance& instance, int seed) {
    const std::vector<int32_t> ids = tokens_for(seed);
    Floats result(ids.size() * width);
    instance.run({std::ssize(ids)}, {ids}, {result});
    return result;
  }

  static Floats run(const q::Program& program, int seed) {
    q::Instance instance(program, {most_tokens}, 2);
    return run(instance, seed);
  }

  // In a context of its own.
  static Floats logits_of(const quern_model* shared, int seed) {
    const quern_context_options options{.size = sizeof options, .batch_tokens = 4, .threads = 2};
    quern_context* own = nullptr;
    quern::call(quern_context_create, shared, &options, &own);
    const std::vector<int32_t> tokens = tokens_for(seed);
    Floats logits(ScriptedModel::token_count);
    const quern_batch batch{.size = sizeof batch,
                            .count = tokens.size(),
                            .tokens = tokens.data(),
                            .logits = logits.data(),
                            .logits_capacity = logits.size()};
    quern::call(quern_evaluate, own, &batch);
    quern_context_free(own);
    return logits;
  }
};

TEST_F(GraphThreads, EachStageMayHaveItsOwnThread) {
  const Floats expected = run(q::Program(q::Runtime(), graph_of(q::Tensors(path))), 0);
  EXPECT_NE(expected, Floats(expected.size()));
  const q::Runtime devices = on_another_thread([] { return q::Runtime(); });
  const q::Graph graph = on_another_thread([&] { return graph_of(q::Tensors(path)); });
  const q::Program program = on_another_thread([&] { return q::Program(devices, graph); });
  q::Instance instance = on_another_thread([&] { return q::Instance(program, {most_tokens}, 2); });
  EXPECT_EQ(run(instance, 0), expected);
  EXPECT_EQ(on_another_thread([&] { return run(instance, 0); }), expected);
}

TEST_F(GraphThreads, AModelLoadedOnOneThreadIsTheSameOnAnother) {
  quern_model* other = nullptr;
  on_another_thread([&] { quern::call(quern_model_load, runtime, source, nullptr, &other); });
  EXPECT_EQ(on_another_thread([&] { return logits_of(other, 1); }), logits_of(model, 1));
  on_another_thread([&] { quern_model_free(other); });
}

TEST_F(GraphThreads, InstancesShareOneProgram) {
  const q::Program program(q::Runtime(), graph_of(q::Tensors(source)));
  const std::array expected = {run(program, 0), run(program, 1), run(program, 2), run(program, 3)};
  on_threads_at_once([&](int index) {
    q::Instance instance(program, {most_tokens}, 1 + index % 2);
    for (int round = index; round < index + 8; ++round)
      EXPECT_EQ(run(instance, round % 4), expected[round % 4]);
  });
}

TEST_F(GraphThreads, ProgramsShareOneRuntimeAndItsTensors) {
  const q::Runtime devices;
  const q::Tensors tensors(source);
  const Floats expected = run(q::Program(devices, graph_of(tensors)), 0);
  on_threads_at_once(
      [&](int) { EXPECT_EQ(run(q::Program(devices, graph_of(tensors), "", 2), 0), expected); });
}

TEST_F(GraphThreads, ContextsShareOneModel) {
  const std::array expected = {logits_of(model, 0), logits_of(model, 1), logits_of(model, 2),
                               logits_of(model, 3)};
  EXPECT_NE(expected[0], expected[1]);
  on_threads_at_once([&](int index) {
    for (int round = index; round < index + 4; ++round)
      EXPECT_EQ(logits_of(model, round % 4), expected[round % 4]);
  });
}

// Whatever is left after each step must still work.
TEST_F(GraphThreads, AnyOrderOfDestruction) {
  close();  // or its runtime would keep the plugins loaded
  const std::string name = quern::to_utf8(folder.write(
      "w.safetensors", std::string("\x40\0\0\0\0\0\0\0", 8) +
                           R"({"w": {"dtype": "F16", "shape": [1, 1], "data_offsets": [0, 2]}})" +
                           std::string("\0\x42", 2)));
  std::array order = {0, 1, 2, 3, 4, 5};
  do {
    // The reference reads weights where they lie in the file; the CPU has its own copy.
    const std::string device = order[0] < order[1] ? "cpu" : "reference";
    quern::call(quern_source_open, name.c_str(), nullptr, &source);
    std::optional<q::Runtime> devices(std::in_place);
    std::optional<q::Tensors> tensors(std::in_place, source);
    std::optional<q::Graph> graph(std::in_place, "g", *tensors);
    graph->output(linear(graph->input("x", {1}), graph->weight("w", {1, 1})));
    std::optional<q::Program> program(std::in_place, *devices, *graph, device, 1);
    std::optional<q::Instance> instance(std::in_place, *program, std::vector<int64_t>(), 1);
    for (const int victim : order) {
      if (victim == 0) devices.reset();
      if (victim == 1) quern_source_free(std::exchange(source, nullptr));
      if (victim == 2) tensors.reset();
      if (victim == 3) graph.reset();
      if (victim == 4) program.reset();
      if (victim == 5) instance.reset();
      const auto expect_product = [](auto&& working) {
        Floats result(1);
        working.run({}, {Floats{2}}, {result});
        EXPECT_EQ(result[0], 6);
      };
      if (instance) expect_product(*instance);
      if (program) expect_product(q::Instance(*program, {}, 1));
      if (devices && graph) expect_product(q::Instance(q::Program(*devices, *graph, device, 1), {}, 1));
      EXPECT_TRUE(!tensors || tensors->read("w") == Floats{3});
    }
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
