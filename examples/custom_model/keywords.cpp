// A keyword spotter: a small convolutional network over any number of frames of audio features.
// Each FEATURES file holds raw floats, 40 for each frame, and gets a line of probabilities.
#include <quern/graph.hpp>

#include <fstream>
#include <iostream>

using namespace quern;

constexpr int64_t bands = 40;
constexpr int64_t most_frames = 3000;

// A causal depthwise convolution and a pointwise one, around a residual.
Value block(Graph& graph, const std::string& name, const Value& x) {
  const Dim width = x.dim(-1);
  const auto row = [&](const char* part) { return graph.weight(name + part, {width}); };
  const Value filter = graph.weight(name + "depthwise.weight", {width, 1, 9});
  Value h = silu(conv(x, filter, Window{9}.padding_before(8), width.constant()) + row("depthwise.bias"));
  h = layer_norm(h, row("norm.weight"), row("norm.bias"), 1e-5F);
  return x + gelu(linear(h, graph.weight(name + "mix.weight", {width, width})) + row("mix.bias"));
}

Graph keyword_graph(const Tensors& tensors) {
  const auto width = static_cast<int64_t>(tensors.number("width"));
  const int64_t words = tensors.shape("head.bias")[0];

  Graph graph("keywords", tensors);
  Value x = graph.input("features", {graph.symbol("frames"), bands});
  x = conv(x, graph.weight("stem.weight", {width, bands, 5}), Window{5}.stride(2).padding(2));
  x = relu(x + graph.weight("stem.bias", {width}));
  for (int index = 0; index < tensors.number("blocks"); ++index) {
    x = block(graph, "blocks." + std::to_string(index) + ".", x);
  }
  x = reduce_mean(x, 0);
  x = linear(x, graph.weight("head.weight", {words, width})) + graph.weight("head.bias", {words});
  graph.output(softmax(x));
  return graph;
}

std::vector<float> read_features(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<float> values;
  for (float value = 0; file.read(reinterpret_cast<char*>(&value), sizeof value);) values.push_back(value);
  if (values.empty()) throw std::runtime_error("cannot read any features from " + path);
  return values;
}

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: keywords MODEL_FOLDER FEATURES...");
  const Runtime runtime;
  const Program program(runtime, keyword_graph(Tensors(argv[1])));
  for (const std::string& warning : program.warnings()) std::cerr << "warning: " << warning << '\n';

  Instance instance(program, {most_frames});
  for (int index = 2; index < argc; ++index) {
    const std::vector<float> features = read_features(argv[index]);
    const int64_t frames = static_cast<int64_t>(features.size()) / bands;
    std::vector<float> scores(program.output_shape(0, {frames}).back());
    instance.run({frames}, {features}, {scores});
    for (const float score : scores) std::cout << score << ' ';
    std::cout << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
