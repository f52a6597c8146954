#include "models/blocks.h"

#include <cmath>

#include "base/error.h"
#include "models/linear.h"

namespace quern {
namespace {

int64_t vocabulary_size(const ModelFile& file) {
  for (const char* name : {"token_embd.weight", "output.weight"}) {
    const TensorInfo* tensor = file.find(name);
    if (tensor != nullptr && tensor->shape.size() == 2 && tensor->shape[0] > 0) return tensor->shape[0];
  }
  return 1;  // the table will be reported as missing
}

Value with_bias(Value y, const Scope& w) {
  return w.has("bias") ? y + w.vector("bias", y.type().columns()) : y;
}

}  // namespace

Value linear(Value x, const Scope& w, int64_t outputs) { return Linear(w, outputs, x.type().columns())(x); }

Value conv(Value x, const Scope& w, int64_t outputs, const ir::Window& window, int64_t groups) {
  const Value weight = w.matrix(outputs, taps_of(window) * x.type().columns() / groups);
  return with_bias(apply(ir::Conv{window, groups}, x, weight), w);
}

Value depthwise_conv(Value x, const Scope& w, const ir::Window& window) {
  const Value filter = w.file->floats(w.prefix + "filter", {taps_of(window), x.type().columns()});
  return with_bias(apply(ir::DepthwiseConv{window}, x, filter), w);
}

Value rms_norm(Value x, const Scope& w, float epsilon) {
  return apply(ir::RmsNorm{epsilon}, x, w.vector("weight", x.type().columns()));
}

Value layer_norm(Value x, const Scope& w, float epsilon) {
  const Value gain = w.vector("weight", x.type().columns());
  return apply(ir::LayerNorm{epsilon}, x, gain, w.vector("bias", x.type().columns()));
}

Value split_heads(Value x, int64_t heads) {
  ir::Shape shape = x.type().shape;
  shape.back() = heads;
  shape.emplace_back(x.type().columns() / heads);
  return reshape(x, shape);
}

Value gated_mlp(Value x, const Scope& w, int64_t hidden, Value (*activation)(Value),
                const std::string& suffix) {
  const Value gate = activation(linear(x, w["ffn_gate" + suffix], hidden));
  return linear(gate * linear(x, w["ffn_up" + suffix], hidden), w["ffn_down" + suffix], x.type().columns());
}

Value steered(Value x, const Scope& w) {
  return w.has("control") ? x + w.vector("control", x.type().columns()) : x;
}

Embeddings::Embeddings(const Scope& w, int64_t width)
    : w_(w), vocabulary_(vocabulary_size(*w.file)), table_(w["token_embd"].matrix(vocabulary_, width)) {}

Value Embeddings::logits(Value x) const {
  return w_["output"].has("weight") ? linear(x, w_["output"], vocabulary_) : matmul(x, table_);
}

int64_t layer_count(const ModelFile& file) {
  constexpr int64_t most_layers = 1024;
  const int64_t layers = file.count("block_count");
  if (layers > most_layers) {
    fail(Code::bad_file, "the model claims {} layers and the limit is {}: it is damaged, download it again",
         layers, most_layers);
  }
  return layers;
}

}  // namespace quern
