#include "models/blocks.h"

#include <cmath>

#include "base/error.h"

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

Value linear(Value x, const Scope& w, int64_t outputs) {
  return with_bias(matmul(x, w.matrix(outputs, x.type().columns())), w);
}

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

Decoder::Decoder(ir::Builder& builder) : builder_(builder) {
  const ir::Dim tokens = builder.symbol("tokens");
  const ir::Dim output_rows = builder.symbol("output rows");
  cache_pages_ = builder.symbol("cache pages");
  const ir::Dim table_entries = builder.symbol("page table entries");
  const auto input = [&](const char* label, ir::Dim length) {
    return builder.add(ir::Input{label, ir::Kind::indices, {length}});
  };
  token_ids_ = input("token_ids", tokens);
  positions_ = input("positions", tokens);
  slots_ = input("slots", tokens);
  table_starts_ = input("table_starts", tokens);
  page_table_ = input("page_table", table_entries);
  output_tokens_ = input("output_tokens", output_rows);
}

Value Decoder::attend(Value queries, Value keys, Value values, int64_t window) const {
  const ir::Shape shape = keys.type().shape;
  Value cache = builder_.add(ir::KvCache{{cache_pages_, shape[1], shape[2]}});
  cache = apply(ir::KvWrite{}, cache, keys, values, slots_);
  const float scale = 1 / std::sqrt(static_cast<float>(shape[2].constant));
  return apply(ir::Attention{scale, window}, queries, cache, positions_, table_starts_, page_table_);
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
