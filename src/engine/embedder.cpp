#include "engine/embedder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quern {

Embedder::Embedder(const std::shared_ptr<const Model>& model, const EmbedderOptions& options,
                   const Reporter& reporter)
    : context_(model, embedding_context(options.context, model->info(), reporter), {}),
      pooling_(options.pooling != Pooling::unknown ? options.pooling : model->info().pooling),
      normalises_(options.normalises.value_or(model->info().normalises)) {
  if (pooling_ != Pooling::unknown) return;
  pooling_ = model->info().causal ? Pooling::last : Pooling::mean;
  reporter.warn(
      fmt::format("the model's files name no pooling, so it may not be trained to embed: this takes {}",
                  pooling_ == Pooling::last ? "the last token" : "the mean of the tokens"));
}

void Embedder::embed(std::span<const std::span<const int32_t>> texts, std::span<float> vectors,
                     const Reporter& reporter) {
  const int64_t width = model().info().row_length;
  if (vectors.size() / width < texts.size())
    fail(Code::invalid_argument, "the vectors need room for {} floats and have {}", texts.size() * width,
         vectors.size());
  uint64_t total = 0;
  for (size_t index = 0; index < texts.size(); ++index) {
    if (texts[index].empty()) fail(Code::invalid_argument, "text {} has no tokens: give some", index + 1);
    if (std::ssize(texts[index]) > most_tokens()) {
      fail(Code::context_full, "text {} has {} tokens and the most is {}: shorten it, or split it", index + 1,
           texts[index].size(), most_tokens());
    }
    total += texts[index].size();
  }
  uint64_t done = 0;
  for (size_t first = 0, end = 0; first < texts.size(); first = end) {
    int64_t tokens = 0;
    for (; end < texts.size() && std::cmp_less(end - first, context_.options().sequences) &&
           tokens + std::ssize(texts[end]) <= most_tokens();
         ++end)
      tokens += std::ssize(texts[end]);
    embed_together(texts.subspan(first, end - first), vectors.subspan(first * width), [&](size_t more) {
      reporter.progress("embedding", done + more, total);
      return true;
    });
    done += tokens;
  }
  reporter.progress("embedding", total, total);
}

void Embedder::embed_together(std::span<const std::span<const int32_t>> texts, std::span<float> vectors,
                              const std::function<bool(size_t)>& keep_going) {
  const int64_t width = model().info().row_length;
  for (int sequence = 0; sequence < context_.options().sequences; ++sequence) context_.truncate(sequence, 0);
  std::vector<BatchEntry> batch;
  for (int32_t sequence = 0; sequence < std::ssize(texts); ++sequence) {
    const size_t first = batch.size();
    for (const int32_t token : texts[sequence]) batch.push_back({token, sequence, pooling_ == Pooling::mean});
    (pooling_ == Pooling::first ? batch[first] : batch.back()).wants_logits = true;
  }
  std::vector<float> states((pooling_ == Pooling::mean ? batch.size() : texts.size()) * width);
  context_.evaluate(batch, states, keep_going);

  const float* state = states.data();
  for (size_t text = 0; text < texts.size(); ++text) {
    const size_t rows = pooling_ == Pooling::mean ? texts[text].size() : 1;
    std::vector<double> sums(width);
    for (size_t row = 0; row < rows; ++row) {
      for (double& sum : sums) sum += *state++;
    }
    const double divisor = normalises_
                               ? std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0))
                               : static_cast<double>(rows);
    std::ranges::transform(sums, &vectors[text * width],
                           [&](double sum) { return static_cast<float>(sum / std::max(divisor, 1e-12)); });
  }
}

}  // namespace quern
