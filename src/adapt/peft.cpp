// LoRA adapters as PEFT saves them. The model may be a GGUF file, so only names lead to its tensors.
#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <functional>

#include "adapt/fitting.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/printable.h"
#include "formats/safetensors.h"
#include "import/config.h"
#include "import/head_order.h"

namespace quern {
namespace {

// A module's name after its layer's number, or its last word outside the layers. # is an expert's number.
constexpr auto module_names = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"token_embd", "embed_tokens wte word_embeddings"},
    {"output", "lm_head"},
    {"per_layer_model_proj", "per_layer_model_projection"},
    {"attn_q", "self_attn.q_proj attention.self.query"},
    {"attn_k", "self_attn.k_proj attention.self.key"},
    {"attn_v", "self_attn.v_proj attention.self.value"},
    {"attn_qkv", "self_attn.qkv_proj linear_attn.in_proj_qkv attn.c_attn attn.Wqkv"},
    {"attn_output", "self_attn.o_proj attention.output.dense attn.c_proj attn.out_proj"},
    {"attn_gate", "linear_attn.in_proj_z"},
    {"ssm_alpha", "linear_attn.in_proj_a"},
    {"ssm_beta", "linear_attn.in_proj_b"},
    {"ssm_out", "linear_attn.out_proj"},
    {"ffn_gate", "mlp.gate_proj mlp.fc12"},
    {"ffn_up", "mlp.up_proj mlp.gate_up_proj mlp.c_fc mlp.fc11 intermediate.dense"},
    {"ffn_down", "mlp.down_proj mlp.c_proj mlp.fc2 output.dense"},
    {"ffn_gate_inp", "mlp.gate mlp.router block_sparse_moe.gate router.proj"},
    {"ffn_gate_exps", "mlp.experts.#.gate_proj block_sparse_moe.experts.#.w1"},
    {"ffn_up_exps", "mlp.experts.#.up_proj block_sparse_moe.experts.#.w3"},
    {"ffn_gate_up_exps", "mlp.experts.gate_up_proj experts.gate_up_proj"},
    {"ffn_down_exps",
     "mlp.experts.#.down_proj block_sparse_moe.experts.#.w2 mlp.experts.down_proj experts.down_proj"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj"},
    {"inp_gate", "per_layer_input_gate"},
    {"proj", "per_layer_projection"},
});

struct Module {
  std::string tensor;  // empty if the name is unknown
  std::string kind;    // without the layer
  int64_t expert = 0;
};

Module module_named(std::string_view name) {
  std::vector<int64_t> numbers;
  std::string rest;
  for (const std::string_view word : split_list(name, '.')) {
    int64_t number = 0;
    const bool is_number =
        is_ascii_digit(word[0]) &&
        std::from_chars(word.data(), word.data() + word.size(), number).ptr == word.data() + word.size();
    if (numbers.empty()) rest.clear();
    if (!is_number || !numbers.empty())
      rest += fmt::format("{}{}", rest.empty() ? "" : ".", is_number ? "#" : word);
    if (is_number) numbers.push_back(number);
  }
  for (const auto& [kind, stored] : module_names) {
    if (std::ranges::count(split_list(stored, ' '), rest) == 0) continue;
    const std::string layer = numbers.empty() ? "" : fmt::format("blk.{}.", numbers[0]);
    return {fmt::format("{}{}.weight", layer, kind), std::string(kind), numbers.size() > 1 ? numbers[1] : 0};
  }
  return {};
}

// The other senses of a multimodal model, BERT's heads, and layers that guess ahead.
bool is_never_run(const std::string& name) {
  constexpr std::array parts = {"vision", "visual.", "audio", "multi_modal", ".pooler.", ".cls.", ".mtp."};
  return std::ranges::any_of(parts, [&](const char* part) { return name.find(part) != std::string::npos; });
}

// Puts the outputs and inputs into GGUF's order.
void reorder(LowRank& change, const std::string& stored, const std::string& kind, const Fitting& model) {
  const auto apply = [&](std::vector<float>& values, const std::function<int64_t(int64_t)>& place) {
    const int64_t length = std::ssize(values) / change.rank;
    const std::vector<float> before = values;
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      const int64_t from = place(index % length);
      if (from < 0 || from >= length)
        model.fail_to_fit("the model's heads do not divide its " + printable(stored));
      values[index] = before[index - index % length + from];
    }
  };
  if (model.architecture() == "llama" && (kind == "attn_q" || kind == "attn_k")) {
    const int64_t size = model.count("attention.key_length",
                                     model.count("embedding_length") / model.count("attention.head_count"));
    apply(change.up, [size](int64_t place) { return interleaved_place(place, size); });
  } else if (model.architecture() == "llama" && kind == "attn_qkv") {
    model.fail_to_fit("the model has no matrix for its " + printable(stored));
  } else if (model.architecture() == "gpt-oss" && kind == "ffn_gate_up_exps") {
    const int64_t half = std::ssize(change.up) / change.rank / 2;
    apply(change.up, [half](int64_t place) { return place % half * 2 + place / half; });
  } else if (stored.find(".linear_attn.") != std::string::npos) {
    HeadsInTurns order = {model.count("ssm.group_count"), model.count("ssm.time_step_rank"), 1};
    if (kind != "ssm_alpha" && kind != "ssm_beta")
      order.size = std::max<int64_t>(model.count("ssm.inner_size") / order.value_heads, 1);
    if (kind == "attn_qkv") order.first = 2 * order.key_heads * model.count("ssm.state_size");
    apply(kind == "ssm_out" ? change.down : change.up, order);
  }
}

class PeftAdapter {
 public:
  PeftAdapter(const Path& folder, const TensorSource& model)
      : config_(Config::read(folder / "adapter_config.json")), model_(folder, model) {
    if (config_.text("peft_type", "LORA") != "LORA") config_.refuse("peft_type", "LORA");
    if (config_.flag("use_dora", false)) config_.refuse("use_dora", "false");
    for (const char* key : {"alora_invocation_tokens", "layer_replication"}) {
      if (config_.is_set(key)) config_.refuse(key, "only null");
    }
    parameters_ = config_.texts("target_parameters");
    file_ = open_safetensors(folder / "adapter_model.safetensors");
    for (size_t index = 0; index < file_->tensors().size(); ++index)
      indices_[file_->tensors()[index].name] = index;
  }

  void add_to(Changes& changes, float scale) const {
    const auto changes_nothing = [](const auto& entry) {
      return is_never_run(entry.first) || entry.first.ends_with(".base_layer.weight");
    };
    if (std::ranges::all_of(indices_, changes_nothing)) {
      fail(Code::unsupported,
           "{} changes no part of the model that quern runs, which is its text's layers: run the model "
           "without it",
           model_.file());
    }
    for (const auto& [name, index] : indices_) {
      const auto before = [&](std::string_view ending) {
        return name.ends_with(ending) ? name.substr(0, name.size() - ending.size()) : "";
      };
      if (is_never_run(name)) continue;
      if (const std::string module = before(".lora_A.weight"); !module.empty()) {
        add_pair(module, name, module + ".lora_B.weight", scale, changes);
      } else if (const std::string table = before(".lora_embedding_A"); !table.empty()) {
        add_pair(table, name, table + ".lora_embedding_B", scale, changes);
      } else if (const std::string other = before(".lora_B.weight"); !other.empty()) {
        stored(other + ".lora_A.weight");
      } else if (const std::string frozen = before(".base_layer.weight"); !frozen.empty()) {
        whole_table(frozen, index);  // only to see that the vocabulary was not resized
      } else if (const std::string same = before(".lora_embedding_B"); !same.empty()) {
        stored(same + ".lora_embedding_A");
      } else {
        changes.replacements[whole_table(before(".weight"), index)] = {file_, index};
      }
    }
  }

 private:
  SourceTensor stored(const std::string& name) const {
    const auto found = indices_.find(name);
    if (found == indices_.end())
      fail(Code::bad_file, "{} lacks {}: save the adapter again", model_.file(), printable(name));
    return {file_, found->second};
  }

  std::string whole_table(const std::string& module_name, size_t index) const {
    const TensorInfo& tensor = file_->tensors()[index];
    const Module module = module_named(module_name);
    if ((module.kind != "token_embd" && module.kind != "output") || tensor.format == nullptr ||
        tensor.format == &undecoded_bytes) {
      fail(Code::unsupported,
           "{} has {}, but quern applies only low-rank factors and whole embeddings: merge the adapter with "
           "PEFT",
           model_.file(), printable(tensor.name));
    }
    model_.require_shape(tensor, model_.matrix(module.tensor, tensor.name).shape);
    return module.tensor;
  }

  bool targets(const std::string& parameter) const {
    return std::ranges::any_of(parameters_,
                               [&](const std::string& key) { return parameter.ends_with("." + key); });
  }

  // The stack that a wrapper of all experts adapts, or else the module itself. Only the wrappers' nesting
  // tells two stacks apart, and the first is inside.
  std::string adapted_by(const std::string& module) const {
    if (module.ends_with(".experts.base_layer")) return module.substr(0, module.rfind('.')) + ".gate_up_proj";
    if (!module.ends_with(".experts")) return module;
    return module + (targets(module + ".down_proj") ? ".down_proj" : ".gate_up_proj");
  }

  double alpha_of(const std::string& module) const {
    const std::string name = targets(module + ".weight") ? module + ".weight" : module;
    if (const std::optional<Config> pattern = config_.section("alpha_pattern")) {
      for (const std::string& key : pattern->keys()) {
        // PEFT itself writes this form for fused experts.
        constexpr std::string_view any_start = R"(.*\.)";
        const std::string ending = key.substr(key.starts_with(any_start) ? any_start.size() : 0);
        if (ending.find_first_of("*+?[(|^$\\") != std::string::npos)
          pattern->refuse(key, "modules' names, and no regular expressions");
        if (name.ends_with("." + ending)) return pattern->positive(key, {});
      }
    }
    return config_.positive("lora_alpha", 8);
  }

  void add_pair(const std::string& wrapper, const std::string& a_name, const std::string& b_name, float scale,
                Changes& changes) const {
    const std::string name = adapted_by(wrapper);
    const Module module = module_named(name);
    const FittedMatrix matrix = model_.matrix(module.tensor, a_name);
    if (module.expert >= matrix.experts())
      model_.fail_to_fit("the model has no expert for its " + printable(a_name));
    const SourceTensor a = stored(a_name), b = stored(b_name);
    const int64_t experts = name == wrapper ? 1 : matrix.experts();
    const int64_t inputs = matrix.inputs(), outputs = matrix.outputs(),
                  rank = model_.rank_of(b.info(), experts);
    const bool is_table = module.kind == "token_embd";
    model_.require_shape(a.info(), {experts * rank, is_table ? outputs : inputs});
    model_.require_shape(b.info(), {is_table ? inputs : outputs, rank * experts});
    const double divisor = config_.flag("use_rslora", false) ? std::sqrt(rank) : static_cast<double>(rank);
    const double factor = scale * alpha_of(name) / divisor;
    // In the first factor an expert's ranks are neighbours; in the second, a rank's experts.
    const std::vector<float> firsts = a.floats(), seconds = transposed(b.floats(), experts);
    for (int64_t expert = 0; expert < experts; ++expert) {
      const auto own = [&](std::span<const float> all) {
        return all.subspan(expert * (all.size() / experts), all.size() / experts);
      };
      LowRank change = {rank, {own(firsts).begin(), own(firsts).end()}, transposed(own(seconds), rank)};
      if (is_table) std::swap(change.down, change.up);
      reorder(change, name, module.kind, model_);
      model_.add_change(matrix, module.expert + expert, change, factor, changes);
    }
  }

  Config config_;
  Fitting model_;
  std::shared_ptr<const TensorSource> file_;
  std::map<std::string, size_t> indices_;
  std::vector<std::string> parameters_;  // target_parameters: the endings of names
};

}  // namespace

void add_peft_adapter(const Path& folder, float scale, const TensorSource& model, Changes& changes) {
  std::error_code ignored;
  if (!exists(folder / "adapter_config.json", ignored))
    fail(Code::not_found, "{} has no adapter_config.json: name a folder that PEFT saved, or a GGUF file",
         to_utf8(folder));
  if (!exists(folder / "adapter_model.safetensors", ignored)) {
    fail(Code::not_found,
         "{} has no adapter_model.safetensors, and quern reads no adapter_model.bin: load the adapter with "
         "PEFT and save it again",
         to_utf8(folder));
  }
  PeftAdapter(folder, model).add_to(changes, scale);
}

}  // namespace quern
