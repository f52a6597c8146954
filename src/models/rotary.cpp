#include "models/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/printable.h"

namespace quern {
namespace {

// YaRN: how much of the factor a pair gets. Those that turn often within the original context get none.
double yarn_share(const ModelFile& file, const RotarySettings& rope, int64_t pair) {
  const auto context =
      static_cast<double>(file.count("rope.scaling.original_context_length", file.count("context_length")));
  const auto pair_with = [&](double turns) {
    return static_cast<double>(rope.columns) * std::log(context / (2 * std::numbers::pi * turns)) /
           (2 * std::log(rope.base));
  };
  double first = pair_with(file.real("rope.scaling.yarn_beta_fast", 32));
  double last = pair_with(file.real("rope.scaling.yarn_beta_slow", 1));
  if (file.flag("rope.scaling.yarn_truncate", rope.rounds_yarn))
    first = std::floor(first), last = std::ceil(last);
  first = std::max(first, 0.0);
  last = std::min(last, static_cast<double>(rope.columns - 1));
  return std::clamp((static_cast<double>(pair) - first) / std::max(last - first, 1e-3), 0.0, 1.0);
}

Value rotations(ModelFile& file, Decoder& decoder, const RotarySettings& rope) {
  const std::string kind = rope.stretched ? file.text("rope.scaling.type", "linear") : "none";
  if (kind != "none" && kind != "linear" && kind != "yarn" && kind != "longrope")
    file.note_problem(fmt::format("its rope scaling is {}; quern has linear, yarn, longrope and Llama 3's",
                                  printable(kind)));
  const bool has_factor = kind == "linear" || kind == "yarn";
  const float stated = has_factor ? file.real("rope.scaling.factor", file.real("rope.scale_linear", 1)) : 1;
  const double factor = stated == 0 ? 1 : stated;
  const int64_t pairs = rope.columns / 2;
  const auto table = [&](const char* divisors) {
    std::vector<float> frequencies(pairs, 1.0F);
    if (rope.stretched) frequencies = file.numbers(divisors, pairs).value_or(frequencies);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const double share = kind == "yarn" ? yarn_share(file, rope, pair) : 1;
      const double plain =
          std::pow(static_cast<double>(rope.base), -static_cast<double>(pair) / static_cast<double>(pairs));
      frequencies[pair] = static_cast<float>(plain / frequencies[pair] * (1 - share + share / factor));
    }
    return apply(ir::Rotations{frequencies}, decoder.positions());
  };

  const bool has_two = rope.stretched && file.find("rope_factors_long.weight") != nullptr;
  Value turns = table(has_two ? "rope_factors_short.weight" : "rope_freqs.weight");
  if (has_two) {
    const Value choices = reshape(file.builder().add(ir::Constant{{0, 1}}), {2, 1});
    const Value is_long = gather(choices, decoder.extra(decoder::ExtraInput::is_long));
    turns = turns + (table("rope_factors_long.weight") - turns) * is_long;
  }
  float gain = rope.stretched ? file.real("rope.scaling.attn_factor", 1) : 1;
  if (kind == "yarn")
    gain *= file.real("rope.scaling.yarn_attn_factor",
                      static_cast<float>(1 + std::log(std::max(factor, 1.0)) / 10));
  return gain == 1 ? turns : turns * gain;
}

}  // namespace

Rotary::Rotary(ModelFile& file, Decoder& decoder, const RotarySettings& settings)
    : settings_(settings), table_(rotations(file, decoder, settings)) {}

int64_t Rotary::columns_of(const ModelFile& file, std::string_view key, int64_t head_size) {
  if (head_size > 4096)
    fail(Code::invalid_argument, "the head size is {}, and at most 4,096 works", head_size);
  const int64_t columns = file.count(key, head_size);
  if (columns > head_size) {
    fail(Code::invalid_argument,
         "{} is {}, more than the head size of {}: convert or download the model again", key, columns,
         head_size);
  }
  return columns;
}

RotarySettings Rotary::settings_of(const ModelFile& file, int64_t head_size, float usual_base) {
  return {columns_of(file, "rope.dimension_count", head_size), file.real("rope.freq_base", usual_base)};
}

Value Rotary::heads(Value x, const Linear& projection, int64_t count, const Scope* norm,
                    float epsilon) const {
  const int64_t size = projection.outputs() / count;
  const int64_t columns = settings_.columns;
  const bool pairs_on_load = settings_.in_halves && size % columns == 0;
  Value y = split_heads(pairs_on_load ? projection.paired(count, columns)(x) : projection(x), count);
  if (norm != nullptr) {
    ir::Weight gain = norm->file->stored(norm->prefix + "weight", {size});
    if (pairs_on_load) {
      gain = viewed(viewed(gain, ir::Reshape{{size / columns, 2, columns / 2}}), ir::Transpose{{0, 2, 1}});
      gain = viewed(gain, ir::Reshape{{size}});
    }
    y = apply(ir::RmsNorm{epsilon}, y, norm->file->as_floats(gain));
  }
  return pairs_on_load ? rope(y, table_) : turn(y);
}

Value Rotary::turn(Value heads) const {
  if (!settings_.in_halves) return rope(heads, table_);
  const int64_t columns = settings_.columns;
  const auto paired = [&](Value x) {
    const ir::Type type = x.type();
    const Value halves = reshape(x, {type.shape[0], type.inner() / columns, 2, columns / 2});
    return reshape(transpose(halves, {0, 1, 3, 2}), type.shape);
  };
  if (heads.type().columns() % columns == 0) return rope(paired(heads), table_);
  const Value turning = paired(slice(heads, 0, columns));
  return rope(concat(std::array{turning, slice(heads, columns, 0)}), table_);
}

}  // namespace quern
