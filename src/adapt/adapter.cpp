// Adapters in GGUF files, as llama.cpp's tools write them.
#include "adapt/adapter.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "adapt/fitting.h"
#include "base/error.h"
#include "base/printable.h"
#include "formats/gguf.h"

namespace quern {
namespace {

using Source = std::shared_ptr<const TensorSource>;

void add_directions(const Source& file, const Fitting& model, const AdapterOptions& options,
                    Changes& changes) {
  const int64_t width = model.count("embedding_length");
  const int64_t layers = model.count("block_count");
  const int64_t last = options.last_layer.value_or(layers - 1);
  if (std::max(options.first_layer, last) >= layers) {
    fail(Code::invalid_argument,
         "cannot steer layer {}: the model's are 0 to {}, so give a range within those",
         std::max(options.first_layer, last), layers - 1);
  }
  bool steers = false;
  for (size_t index = 0; index < file->tensors().size(); ++index) {
    const SourceTensor tensor{file, index};
    constexpr std::string_view prefix = "direction.";
    const std::string& name = tensor.info().name;
    int64_t layer = -1;
    if (name.starts_with(prefix)) std::from_chars(&name[prefix.size()], name.data() + name.size(), layer);
    if (layer < 0 || layer >= layers)
      model.fail_to_fit(fmt::format("its {} is for none of the {} layers", printable(name), layers));
    model.require_shape(tensor.info(), {width});
    if (layer < options.first_layer || layer > last) continue;
    steers = true;
    const std::vector<float> values = tensor.floats();
    std::vector<float>& sum = changes.directions[layer];
    sum.resize(width);
    for (int64_t column = 0; column < width; ++column) sum[column] += options.scale * values[column];
  }
  if (!steers) {
    fail(Code::invalid_argument, "{} has no direction for layers {} to {}: give a range that it covers",
         model.file(), options.first_layer, last);
  }
}

void add_pair(const std::string& name, const SourceTensor& a, const SourceTensor& b, const Fitting& model,
              float scale, double alpha, Changes& changes) {
  const FittedMatrix matrix = model.matrix(name, a.info().name);
  const int64_t experts = matrix.experts(), inputs = matrix.inputs(), outputs = matrix.outputs();
  const int64_t rank = model.rank_of(b.info());
  const double share = alpha != 0 ? alpha / static_cast<double>(rank) : 1;
  const auto shape = [&](int64_t rows, int64_t columns) {
    return matrix.shape.size() == 3 ? std::vector{experts, rows, columns} : std::vector{rows, columns};
  };
  // A table's rows are looked up, so its first factor is the one with a row for each token.
  const bool is_table = name == "token_embd.weight";
  model.require_shape(a.info(), is_table ? shape(outputs, rank) : shape(rank, inputs));
  model.require_shape(b.info(), shape(is_table ? inputs : outputs, rank));
  const std::vector<float> down = is_table ? transposed(b.floats(), rank) : a.floats();
  const std::vector<float> up = (is_table ? a : b).floats();
  for (int64_t expert = 0; expert < experts; ++expert) {
    const auto own = std::span(down).subspan(expert * rank * inputs, rank * inputs);
    model.add_change(matrix, expert,
                     {rank,
                      {own.begin(), own.end()},
                      transposed(std::span(up).subspan(expert * outputs * rank, outputs * rank), rank)},
                     scale * share, changes);
  }
}

void add_pairs(const Source& file, const Fitting& model, float scale, Changes& changes) {
  const Metadata& metadata = file->metadata();
  if (const auto made_for = metadata.string("general.architecture"); made_for != model.architecture())
    model.fail_to_fit(
        fmt::format("it is for the architecture {}", printable(made_for.value_or("of no name"))));
  if (metadata.find("adapter.alora.invocation_tokens") != nullptr)
    fail(Code::unsupported, "{} is an activated LoRA, which quern cannot apply: use a plain one",
         model.file());
  std::map<std::string, std::array<SourceTensor, 2>> pairs;
  for (size_t index = 0; index < file->tensors().size(); ++index) {
    const std::string& name = file->tensors()[index].name;
    if (!name.ends_with(".lora_a") && !name.ends_with(".lora_b")) {
      fail(Code::unsupported, "{} has {}, which is no low-rank factor: merge the adapter with PEFT instead",
           model.file(), printable(name));
    }
    pairs[name.substr(0, name.rfind('.'))][name.back() - 'a'] = {file, index};
  }
  const double alpha = metadata.real("adapter.lora.alpha").value_or(0);
  if (!std::isfinite(alpha))
    fail(Code::bad_file, "{} sets adapter.lora.alpha to {}: convert the adapter again", model.file(), alpha);
  for (const auto& [name, pair] : pairs) {
    if (!pair[0].source || !pair[1].source)
      fail(Code::bad_file, "{} has one factor of {}: convert the adapter again", model.file(),
           printable(name));
    add_pair(name, pair[0], pair[1], model, scale, alpha, changes);
  }
}

}  // namespace

void add_adapter(const Path& path, const AdapterOptions& options, const TensorSource& model,
                 Changes& changes) {
  std::error_code ignored;
  if (is_directory(path, ignored)) return add_peft_adapter(path, options.scale, model, changes);
  if (path.filename() == "adapter_config.json" ||
      (path.stem() == "adapter_model" && (path.extension() == ".safetensors" || path.extension() == ".bin")))
    return add_peft_adapter(path.has_parent_path() ? path.parent_path() : ".", options.scale, model, changes);
  const Source file = open_gguf(path);
  const bool steers = file->metadata().string("general.architecture") == "controlvector";
  if (file->tensors().empty() || (!steers && file->metadata().string("adapter.type") != "lora"))
    fail(Code::bad_file, "{} holds neither a LoRA adapter nor a control vector: name a file that does",
         to_utf8(path));
  const Fitting fitting(path, model);
  steers ? add_directions(file, fitting, options, changes) : add_pairs(file, fitting, options.scale, changes);
}

}  // namespace quern
