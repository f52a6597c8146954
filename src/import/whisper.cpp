// Whisper in transformers' layout.
#include "import/whisper.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "import/families.h"
#include "import/whisper_layout.h"

namespace quern {
namespace {

constexpr uint32_t most_tokens = 1 << 20;

int32_t id_of(const Config& config, const std::string& key, double value, uint32_t tokens) {
  if (value >= 0 && value < tokens && value == std::floor(value)) return static_cast<int32_t>(value);
  config.fail_invalid(key, fmt::format("a whole number below {}", tokens));
}

void check_features(const Config& config) {
  for (const auto& [key, value] :
       {std::pair("sampling_rate", 16000U), {"n_fft", 400U}, {"hop_length", 160U}}) {
    if (config.count(key, value) != value) config.refuse(key, fmt::format("only {}", value));
  }
}

// What it does not mention stays as it is.
void read_generation(const Config& config, WhisperSettings& settings) {
  const auto read_id = [&](const std::string& key, uint32_t& id) {
    if (const auto value = config.number(key)) id = id_of(config, key, *value, settings.tokens);
  };
  const auto read_ids = [&](const std::string& key, std::vector<int32_t>& ids) {
    if (config.is_set(key)) ids.clear();
    for (const double value : config.numbers(key)) ids.push_back(id_of(config, key, value, settings.tokens));
  };
  read_id("decoder_start_token_id", settings.start);
  read_id("no_timestamps_token_id", settings.no_timestamps);
  read_id("max_initial_timestamp_index", settings.latest_first_timestamp);
  read_ids("suppress_tokens", settings.suppressed);
  read_ids("begin_suppress_tokens", settings.suppressed_first);
  if (const auto languages = config.section("lang_to_id")) {
    settings.languages.clear();
    for (const std::string& key : languages->keys()) {
      const bool marked = key.size() > 4 && key.starts_with("<|") && key.ends_with("|>");
      settings.languages.emplace_back(marked ? key.substr(2, key.size() - 4) : key,
                                      languages->count(key, std::nullopt, settings.tokens - 1));
    }
    std::ranges::sort(settings.languages, {}, [](const auto& language) { return language.second; });
  }
  if (!config.flag("is_multilingual", true)) settings.languages.clear();
}

WhisperSettings::Stack stack_of(const Config& config, const std::string& side, uint32_t positions) {
  return {config.count(side + "_layers", 4, max_imported_blocks), config.count(side + "_attention_heads", 6),
          config.count(side + "_ffn_dim", 1536), positions};
}

}  // namespace

void import_whisper(const Config& config, ImportedModel& model) {
  if (config.text("activation_function", "gelu") != "gelu") config.refuse("activation_function", "only gelu");
  if (const auto features = Config::read_if_present(model.folder() / "preprocessor_config.json"))
    check_features(*features);

  WhisperSettings settings(config.count("vocab_size", 51865, most_tokens));
  settings.bands = config.count("num_mel_bins", 80);
  settings.width = config.count("d_model", 384);
  settings.encoder = stack_of(config, "encoder", config.count("max_source_positions", 1500));
  settings.decoder = stack_of(config, "decoder", config.count("max_target_positions", 448));
  settings.end = config.count("eos_token_id", settings.end, settings.tokens - 1);
  read_generation(config, settings);
  if (const auto generation = Config::read_if_present(model.folder() / "generation_config.json")) {
    read_generation(*generation, settings);
  }
  describe_whisper(settings, WhisperNames::transformers, model);

  // A tied matrix may be saved under either name.
  if (config.flag("tie_word_embeddings", true)) {
    if (model.stored("decoder.embed_tokens.weight") == nullptr)
      model.add("token_embd.weight", "proj_out.weight");
  } else if (model.stored("proj_out.weight") != nullptr) {
    model.add("output.weight", "proj_out.weight");
  } else {
    config.fail_invalid("tie_word_embeddings", "as the weights lack proj_out.weight, true");
  }
}

std::vector<std::string> whisper_folder_tokens(const Path& folder) {
  std::optional<Config> ids = Config::read_if_present(folder / "tokenizer.json");
  for (const char* key : {"model", "vocab"}) {
    if (!ids) break;
    std::optional<Config> inner = ids->section(key);
    if (!inner) ids->fail_invalid(key, "an object");
    ids = std::move(inner);
  }
  if (!ids) ids = Config::read_if_present(folder / "vocab.json");
  std::vector<std::string> tokens;
  if (!ids) return tokens;
  for (std::string& token : ids->keys()) {
    const size_t id = id_of(*ids, token, ids->number(token).value_or(-1), most_tokens);
    if (id >= tokens.size()) tokens.resize(id + 1);
    tokens[id] = std::move(token);
  }
  return tokens;
}

}  // namespace quern
