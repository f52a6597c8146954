#include "convert/format_choice.h"

#include <algorithm>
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

class Chooser {
 public:
  Chooser(const TensorSource& source, const Mix& mix) : mix_(mix) {
    for (const TensorInfo& tensor : source.tensors()) {
      layers_ = std::max(layers_, place_of(tensor.name).layer + 1);
      if (tensor.name == "output.weight") output_ = "output.weight";
    }
    const Metadata& metadata = source.metadata();
    const std::string key = metadata.string("general.architecture").value_or("") + ".attention.head_count";
    if (metadata.is_array(key) || metadata.is_array(key + "_kv")) return;
    const int64_t heads = metadata.integer(key).value_or(1);
    heads_per_value_ = heads / std::max<int64_t>(metadata.integer(key + "_kv").value_or(heads), 1);
  }

  // The format to use if the length of a row allows it.
  const Format& preferred(const TensorInfo& tensor) const {
    const auto [layer, role] = place_of(tensor.name);
    // These are small, and other numbers are added to them or chosen by them.
    constexpr std::array exact = {
        "position_embd.weight", "token_types.weight",       ".filter", ".bias", "ssm_conv1d.weight",
        "ffn_gate_inp.weight",  "ffn_gate_inp_shexp.weight"};
    if (tensor.shape.size() < 2 ||
        std::ranges::any_of(exact, [name = role](const char* end) { return name.ends_with(end); }))
      return format::f32;
    if (tensor.format == &format::mxfp4 && mix_.format->quantised())
      return format::mxfp4;  // as it was trained
    // Blocks do not fit its rows, three frames of a spectrogram, and it is a tiny part of Whisper.
    if (role == "enc.conv1.weight" && mix_.format->quantised()) return format::f16;
    if (!mix_.format->quantised() || mix_.format == &format::q8_0) return *mix_.format;
    if (tensor.name == output_) return format::q6_k;
    if (role == "attn_v.weight" || role == "attn_qkv.weight") return for_values(layer);
    if (role.starts_with("ffn_down")) return for_feed_forward_output(layer);
    return *mix_.format;
  }

 private:
  bool in_wider_half(int64_t layer) const {
    const int64_t first_eighth = layers_ / 8;
    return layer < first_eighth || layer >= layers_ * 7 / 8 || (layer - first_eighth) % 3 == 2;
  }

  const Format& for_values(int64_t layer) const {
    if (mix_.upgrades == Upgrades::half_of_layers && in_wider_half(layer)) return format::q6_k;
    if (mix_.upgrades == Upgrades::first_layers && layer < 4) return format::q5_k;
    if (mix_.upgrades == Upgrades::shared_values && heads_per_value_ >= 4) return format::q5_k;
    const bool like_llama_70b = layers_ == 80 && heads_per_value_ > 1;  // its values are a tiny part of it
    return like_llama_70b && mix_.format == &format::q4_k ? format::q5_k : *mix_.format;
  }

  const Format& for_feed_forward_output(int64_t layer) const {
    if (mix_.upgrades == Upgrades::none) return *mix_.format;
    if (mix_.upgrades == Upgrades::half_of_layers) return in_wider_half(layer) ? format::q6_k : *mix_.format;
    return layer < layers_ / 8 ? format::q5_k : *mix_.format;
  }

  const Mix& mix_;
  int64_t layers_ = 0;
  int64_t heads_per_value_ = 1;
  std::string_view output_ = "token_embd.weight";  // the embedding doubles as the output if there is no other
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
                    "original weights "
                    "if you can",
                    rounded_twice.count, tensors.size(), rounded_twice.first));
  }
  return tensors;
}

}  // namespace quern
