#include "hub/choice.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/ascii.h"
#include "base/printable.h"

namespace quern {
namespace {

constexpr std::string_view gguf_suffix = ".GGUF";
constexpr std::string_view shard_pattern = "-#####-of-#####";

// Best first, for a user who names none: small and good, then larger, then unquantised.
constexpr auto default_quants = std::to_array<std::string_view>(
    {"Q4_K_M", "Q4_K", "Q4_K_S", "Q5_K_M", "Q5_K", "Q5_K_S", "Q4_0", "IQ4_NL", "Q4_1", "Q5_0", "Q5_1", "Q6_K",
     "Q8_0", "BF16", "F16", "FP16", "F32", "FP32"});

// One file, or one set of shards.
struct GgufModel {
  std::string stem;       // the path without shard numbers and extension
  std::string extension;  // as the repository spells it
  std::string quant;      // upper case; empty if the name gives none
  int shards = 0;         // 0 if not split

  std::string file(int index) const {
    return shards == 0 ? stem + extension
                       : fmt::format("{}-{:05}-of-{:05}{}", stem, index + 1, shards, extension);
  }
};

bool is_block_format(std::string_view word) {
  return std::ranges::any_of(std::array{"Q", "IQ", "TQ", "MXFP", "NVFP"}, [&](std::string_view prefix) {
    return word.starts_with(prefix) && word.size() > prefix.size() && is_ascii_digit(word[prefix.size()]);
  });
}

bool is_float_format(std::string_view word) {
  return word == "F16" || word == "BF16" || word == "FP16" || word == "F32" || word == "FP32";
}

// The last quant in upper-case text: "X-BF16-Q4_K_M" is a Q4_K_M that was made from BF16.
std::string last_quant_in(std::string_view text) {
  const auto word_end = [&](size_t at) {
    while (at < text.size() && is_ascii_word(text[at])) ++at;
    return at;
  };
  // The parts of "IQ2_XXS" are short. A longer one, as in "Q4_0_IMAT", is another word.
  constexpr size_t longest_part = 3;
  std::string_view last;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = word_end(start);
    const std::string_view word = text.substr(start, end - start);
    if (is_float_format(word)) last = word;
    if (!is_block_format(word)) continue;
    while (end < text.size() && text[end] == '_') {
      const size_t length = word_end(end + 1) - (end + 1);
      if (length == 0 || length > longest_part) break;
      end += 1 + length;
    }
    last = text.substr(start, end - start);
  }
  return std::string(last);
}

// Vision projectors and importance matrices are GGUF files too. "X-Q4_0-imatrix" is a model made with one.
bool is_accessory(std::string_view upper_stem) {
  const std::string_view name = upper_stem.substr(upper_stem.rfind('/') + 1);
  if (upper_stem.find("MMPROJ") != std::string_view::npos) return true;
  if (name.starts_with("IMATRIX") || name.ends_with(".IMATRIX")) return true;
  return name.find("IMATRIX") != std::string_view::npos && !is_block_format(last_quant_in(name));
}

// 0 for a name that does not end in shard numbers.
int shard_count(std::string_view stem) {
  if (stem.size() < shard_pattern.size()) return 0;
  const auto fits = [](char c, char pattern) { return pattern == '#' ? is_ascii_digit(c) : c == pattern; };
  if (!std::ranges::equal(stem.substr(stem.size() - shard_pattern.size()), shard_pattern, fits)) return 0;
  return std::stoi(std::string(stem.substr(stem.rfind('-') + 1)));
}

// Plainest name first, so that "X-Q4_K_M" comes before "X-UD-Q4_K_M" and "old/X-Q4_K_M".
std::vector<GgufModel> gguf_models(const FileNames& available) {
  std::vector<GgufModel> models;
  for (const std::string& path : available) {
    if (!ascii_upper(path).ends_with(gguf_suffix)) continue;
    const size_t dot = path.size() - gguf_suffix.size();
    GgufModel model{.stem = path.substr(0, dot), .extension = path.substr(dot)};
    model.shards = shard_count(model.stem);
    if (model.shards > 0) model.stem.resize(dot - shard_pattern.size());
    const std::string upper = ascii_upper(model.stem);
    model.quant = last_quant_in(upper);
    if (!is_accessory(upper)) models.push_back(std::move(model));
  }
  const auto key = [](const GgufModel& model) {
    return std::tuple(model.stem.size(), std::string_view(model.stem), model.shards);
  };
  std::ranges::sort(models, {}, key);
  models.erase(std::ranges::unique(models, {}, key).begin(), models.end());
  return models;
}

// `wanted` is a plain quant, or any whole words of the name, such as "UD-Q4_K_XL".
bool matches(const GgufModel& model, const std::string& wanted) {
  const std::string wanted_quant = last_quant_in(wanted);
  if (!wanted_quant.empty() && wanted_quant != model.quant) return false;
  if (wanted_quant == wanted) return true;
  const std::string name = ascii_upper("/" + model.stem + model.extension + "/");
  const auto is_gap = [](char c) { return !is_ascii_word(c) && c != '_'; };
  for (size_t at = name.find(wanted, 1); at != std::string::npos; at = name.find(wanted, at + 1)) {
    if (is_gap(name[at - 1]) && is_gap(name[at + wanted.size()])) return true;
  }
  return false;
}

std::string list_of_quants(const std::vector<GgufModel>& models) {
  FileNames quants;
  for (const GgufModel& model : models) quants.insert(model.quant.empty() ? model.stem : model.quant);
  std::string list;
  for (const std::string& quant : quants) list += (list.empty() ? "" : ", ") + printable(quant);
  return list;
}

FileChoice gguf_choice(const GgufModel& model, std::string remark) {
  FileChoice choice{.remark = std::move(remark)};
  for (int index = 0; index < std::max(model.shards, 1); ++index) choice.files.push_back(model.file(index));
  return choice;
}

FileChoice default_gguf(const std::vector<GgufModel>& models, std::string_view place) {
  const GgufModel& best = *std::ranges::min_element(
      models, {}, [](const GgufModel& model) { return std::ranges::find(default_quants, model.quant); });
  std::string remark = fmt::format("using {} from {}", printable(best.file(0)), place);
  if (models.size() > 1)
    remark += "; to choose, end the name in a colon and one of " + list_of_quants(models);
  return gguf_choice(best, remark);
}

FileChoice named_gguf(const std::vector<GgufModel>& models, std::string_view quant, std::string_view place) {
  const std::string wanted = ascii_upper(quant);
  const auto is_wanted = [&](const GgufModel& model) { return matches(model, wanted); };
  const auto first = std::ranges::find_if(models, is_wanted);
  if (first == models.end()) {
    fail(Code::not_found, "{} has no {} file: choose one of {}", place, quant, list_of_quants(models));
  }
  const auto second = std::find_if(first + 1, models.end(), is_wanted);
  if (second == models.end()) return gguf_choice(*first, "");
  return gguf_choice(*first,
                     fmt::format("{} has several {} files: using {}; for another, such as {}, put more "
                                 "of its name after the colon",
                                 place, quant, printable(first->file(0)), printable(second->file(0))));
}

FileChoice folder_choice(const FileNames& available) {
  FileChoice choice{.files = {"config.json"}, .is_folder = true};
  for (const char* optional :
       {"generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
        "preprocessor_config.json", "processor_config.json", "chat_template.jinja",
        "additional_chat_templates/tool_use.jinja", "modules.json", "1_Pooling/config.json"}) {
    if (available.contains(optional)) choice.files.emplace_back(optional);
  }
  for (const char* older : {"tokenizer.model", "vocab.txt", "vocab.json", "added_tokens.json"}) {
    if (available.contains(older) && !available.contains("tokenizer.json")) choice.files.emplace_back(older);
  }
  return choice;
}

}  // namespace

FileChoice choose_files(const FileNames& available, std::string_view quant, std::string_view place,
                        const HubNeeds& needs) {
  const bool has_adapter = available.contains("adapter_config.json");
  if (needs.adapter && quant.empty() && has_adapter) {
    if (!available.contains("adapter_model.safetensors")) {
      fail(Code::not_found,
           "{} has no adapter_model.safetensors: load the adapter with PEFT and save it again, which writes "
           "that",
           place);
    }
    return {.files = {"adapter_config.json", "adapter_model.safetensors"}, .is_folder = true};
  }
  const std::vector<GgufModel> models = gguf_models(available);
  constexpr std::string_view whole = "model.safetensors";
  const std::string_view weights = available.contains(whole) ? whole : safetensors_index_name;
  if (available.contains(weights) &&
      (models.empty() || (quant.empty() && available.contains("config.json")))) {
    FileChoice choice = folder_choice(available);
    if (needs.weights) choice.files.emplace_back(weights);
    return choice;
  }
  if (models.empty() && !needs.weights && available.contains("tokenizer.json"))
    return folder_choice(available);
  if (models.empty() && has_adapter && !needs.adapter) {
    fail(Code::not_found,
         "{} holds an adapter, and no model: name the model that it was made for, and give this with --lora",
         place);
  }
  if (models.empty()) {
    fail(
        Code::not_found,
        "{} has no GGUF model, {} or {}: quern reads GGUF and safetensors weights, so name a repository that "
        "has them",
        place, whole, safetensors_index_name);
  }
  return quant.empty() ? default_gguf(models, place) : named_gguf(models, quant, place);
}

}  // namespace quern
