#include "convert/format_choice.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace quern {
namespace {

// "blk.3.attn_v.weight" has layer 3 and role "attn_v.weight". Outside the layers the role is the whole name.
struct Place {
  int64_t layer = -1;
  std::string_view role;
};

Place place_of(std::string_view name) {
  constexpr std::string_view prefix = "blk.";
  if (name.starts_with(prefix)) {
    uint32_t layer = 0;
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), layer);
    const std::string_view rest = name.substr(end - name.data());
    if (error == std::errc() && rest.starts_with('.')) return {layer, rest.substr(1)};
  }
  return {.role = name};
}

// These are small, and other numbers are added to them or chosen by them.
bool must_be_exact(const TensorInfo& tensor) {
  constexpr std::array endings = {
      "position_embd.weight", "token_types.weight",       ".filter", ".bias", "ssm_conv1d.weight",
      "ffn_gate_inp.weight",  "ffn_gate_inp_shexp.weight"};
  return tensor.shape.size() < 2 ||
         std::ranges::any_of(endings, [&](const char* ending) { return tensor.name.ends_with(ending); });
}

bool holds_values(std::string_view role) {
  return role == "attn_v.weight" || role == "attn_qkv.weight" || role == "attn_qkv_gate.weight";
}

bool in_wider_half(int64_t place, int64_t count) {
  const int64_t first_eighth = count / 8;
  return place < first_eighth || place >= count * 7 / 8 || (place - first_eighth) % 3 == 2;
}

int64_t of_first_layer(const Metadata& metadata, const std::string& key, int64_t fallback) {
  if (!metadata.is_array(key)) return metadata.integer(key).value_or(fallback);
  const std::vector<int64_t> list = metadata.integers(key).value_or(std::vector<int64_t>());
  return list.empty() ? fallback : list[0];
}

class Chooser {
 public:
  Chooser(const TensorSource& source, const Mix& mix) : mix_(mix) {
    for (const TensorInfo& tensor : source.tensors()) {
      const auto [layer, role] = place_of(tensor.name);
      layers_ = std::max(layers_, layer + 1);
      if (holds_values(role)) value_layers_.push_back(layer);
      if (tensor.name == "output.weight") is_tied_ = false;
    }
    std::ranges::sort(value_layers_);
    const Metadata& metadata = source.metadata();
    const std::string architecture = metadata.string("general.architecture").value_or("");
    const std::string key = architecture + ".attention.head_count";
    const int64_t heads = of_first_layer(metadata, key, 1);
    heads_per_value_ = heads / std::max<int64_t>(of_first_layer(metadata, key + "_kv", heads), 1);
    like_mixtral_ = metadata.integer(architecture + ".expert_count") == 8;
  }

  // The format to use if the length of a row allows it.
  const Format& preferred(const TensorInfo& tensor) const {
    const auto [layer, role] = place_of(tensor.name);
    if (must_be_exact(tensor)) return format::f32;
    if (!mix_.format->quantised()) return *mix_.format;
    // MXFP4 is how it was trained, and Gemma 4's projection is small.
    if (tensor.format == &format::mxfp4 || role == "per_layer_model_proj.weight") return *tensor.format;
    // Blocks do not fit its rows, three frames of a spectrogram, and it is a tiny part of Whisper.
    if (role == "enc.conv1.weight") return format::f16;
    if (mix_.format == &format::q8_0) return format::q8_0;
    const bool is_table = tensor.name == "token_embd.weight" || tensor.name == "per_layer_token_embd.weight";
    if (tensor.name == "output.weight" || (is_table && is_tied_)) return format::q6_k;
    if (like_mixtral_ && (holds_values(role) || role == "attn_k.weight")) return format::q8_0;
    if (like_mixtral_ && role == "attn_output.weight" &&
        (mix_.format == &format::q4_k || mix_.format == &format::iq4_nl))
      return format::q5_k;
    if (holds_values(role)) return for_values(layer);
    if (role.starts_with("ffn_down")) return for_feed_forward_output(layer);
    return *mix_.format;
  }

 private:
  // Only the layers that have values count, and some of Gemma 4's have none.
  const Format& for_values(int64_t layer) const {
    const int64_t place = std::ranges::lower_bound(value_layers_, layer) - value_layers_.begin();
    if (mix_.upgrades == Upgrades::half_of_layers && in_wider_half(place, std::ssize(value_layers_)))
      return format::q6_k;
    if (mix_.upgrades == Upgrades::first_layers && place < 4) return format::q5_k;
    if (mix_.upgrades == Upgrades::shared_values && heads_per_value_ >= 4) return format::q5_k;
    const bool like_llama_70b = layers_ == 80 && heads_per_value_ > 1;  // its values are a tiny part of it
    return like_llama_70b && mix_.format == &format::q4_k ? format::q5_k : *mix_.format;
  }

  const Format& for_feed_forward_output(int64_t layer) const {
    if (mix_.upgrades == Upgrades::none) return *mix_.format;
    if (mix_.upgrades == Upgrades::half_of_layers)
      return in_wider_half(layer, layers_) ? format::q6_k : *mix_.format;
    return layer < layers_ / 8 ? format::q5_k : *mix_.format;
  }

  const Mix& mix_;
  int64_t layers_ = 0;
  int64_t heads_per_value_ = 1;
  std::vector<int64_t> value_layers_;
  bool is_tied_ = true;        // the embedding doubles as the output
  bool like_mixtral_ = false;  // beside its 8 experts, attention is small
};

// For rows that the blocks of `preferred` do not fill exactly: a format at least as precise whose blocks do.
const Format& fallback(const Format& preferred, int64_t columns) {
  if (columns % format::q8_0.block_values != 0) return format::f16;
  if (&preferred == &format::q4_k) return format::q5_0;
  return &preferred == &format::q5_k ? format::q5_1 : format::q8_0;
}

// Many tensors with one thing to say about them.
struct Warning {
  int64_t count = 0;
  std::string first;

  void add(std::string example) {
    if (count++ == 0) first = std::move(example);
  }
};

}  // namespace

std::vector<TensorInfo> choose_formats(const TensorSource& source, const Mix& mix, const Reporter& reporter) {
  const Chooser chooser(source, mix);
  std::vector<TensorInfo> tensors(source.tensors().begin(), source.tensors().end());
  Warning widened;
  Warning rounded_twice;
  for (TensorInfo& tensor : tensors) {
    if (tensor.format == nullptr) continue;
    const Format& preferred = chooser.preferred(tensor);
    const bool fits = tensor.columns() % preferred.block_values == 0;
    const Format& chosen = fits ? preferred : fallback(preferred, tensor.columns());
    if (!fits) {
      widened.add(fmt::format("{} has rows of {} and gets {}, as {} needs a multiple of {}", tensor.name,
                              tensor.columns(), chosen.name, preferred.name, preferred.block_values));
    }
    if (tensor.format != &chosen && tensor.format->quantised() && chosen.quantised()) {
      rounded_twice.add(fmt::format("{} goes from {} to {}", tensor.name, tensor.format->name, chosen.name));
    }
    tensor.format = &chosen;
    tensor.type_name = chosen.name;
  }
  if (widened.count > 0) {
    reporter.warn(fmt::format("{} of {} tensors need a wider format than {} usually has ({})", widened.count,
                              tensors.size(), mix.name, widened.first));
  }
  if (rounded_twice.count > 0) {
    reporter.warn(
        fmt::format("{} of {} tensors are quantised a second time, which adds error ({}): start from the "
                    "original weights if you can",
                    rounded_twice.count, tensors.size(), rounded_twice.first));
  }
  return tensors;
}

std::vector<TensorInfo> keep_formats(const TensorSource& source) {
  std::vector<TensorInfo> tensors(source.tensors().begin(), source.tensors().end());
  for (TensorInfo& tensor : tensors) {
    if (tensor.format == nullptr || !must_be_exact(tensor)) continue;
    tensor.format = &format::f32;
    tensor.type_name = format::f32.name;
  }
  return tensors;
}

}  // namespace quern
