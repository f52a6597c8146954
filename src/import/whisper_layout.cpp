#include "import/whisper_layout.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "import/convolution.h"

namespace quern {
namespace {

constexpr uint32_t whisper_layout_version = 1;
constexpr uint32_t english_only_tokens = 51864;
constexpr uint32_t timestamps = 1501;

struct Language {
  std::string_view code;
  std::string_view names;
};

// In the order of their tokens.
// clang-format off
constexpr auto known_languages = std::to_array<Language>({
    {"en", "english"}, {"zh", "chinese/mandarin"}, {"de", "german"}, {"es", "spanish/castilian"},
    {"ru", "russian"}, {"ko", "korean"}, {"fr", "french"}, {"ja", "japanese"}, {"pt", "portuguese"},
    {"tr", "turkish"}, {"pl", "polish"}, {"ca", "catalan/valencian"}, {"nl", "dutch/flemish"},
    {"ar", "arabic"}, {"sv", "swedish"}, {"it", "italian"}, {"id", "indonesian"}, {"hi", "hindi"},
    {"fi", "finnish"}, {"vi", "vietnamese"}, {"he", "hebrew"}, {"uk", "ukrainian"}, {"el", "greek"},
    {"ms", "malay"}, {"cs", "czech"}, {"ro", "romanian/moldavian/moldovan"}, {"da", "danish"},
    {"hu", "hungarian"}, {"ta", "tamil"}, {"no", "norwegian"}, {"th", "thai"}, {"ur", "urdu"},
    {"hr", "croatian"}, {"bg", "bulgarian"}, {"lt", "lithuanian"}, {"la", "latin"}, {"mi", "maori"},
    {"ml", "malayalam"}, {"cy", "welsh"}, {"sk", "slovak"}, {"te", "telugu"}, {"fa", "persian"},
    {"lv", "latvian"}, {"bn", "bengali"}, {"sr", "serbian"}, {"az", "azerbaijani"}, {"sl", "slovenian"},
    {"kn", "kannada"}, {"et", "estonian"}, {"mk", "macedonian"}, {"br", "breton"}, {"eu", "basque"},
    {"is", "icelandic"}, {"hy", "armenian"}, {"ne", "nepali"}, {"mn", "mongolian"}, {"bs", "bosnian"},
    {"kk", "kazakh"}, {"sq", "albanian"}, {"sw", "swahili"}, {"gl", "galician"}, {"mr", "marathi"},
    {"pa", "punjabi/panjabi"}, {"si", "sinhala/sinhalese"}, {"km", "khmer"}, {"sn", "shona"},
    {"yo", "yoruba"}, {"so", "somali"}, {"af", "afrikaans"}, {"oc", "occitan"}, {"ka", "georgian"},
    {"be", "belarusian"}, {"tg", "tajik"}, {"sd", "sindhi"}, {"gu", "gujarati"}, {"am", "amharic"},
    {"yi", "yiddish"}, {"lo", "lao"}, {"uz", "uzbek"}, {"fo", "faroese"}, {"ht", "haitian creole/haitian"},
    {"ps", "pashto/pushto"}, {"tk", "turkmen"}, {"nn", "nynorsk"}, {"mt", "maltese"}, {"sa", "sanskrit"},
    {"lb", "luxembourgish/letzeburgesch"}, {"my", "myanmar/burmese"}, {"bo", "tibetan"}, {"tl", "tagalog"},
    {"mg", "malagasy"}, {"as", "assamese"}, {"tt", "tatar"}, {"haw", "hawaiian"}, {"ln", "lingala"},
    {"ha", "hausa"}, {"ba", "bashkir"}, {"jw", "javanese"}, {"su", "sundanese"}, {"yue", "cantonese"},
});
// clang-format on

struct Name {
  const char* ours;
  const char* transformers;
  const char* openai;
};

// Those for cross-attention are missing from an encoder's layers, and so are left out.
constexpr auto layer_parts = std::to_array<Name>({
    {"attn_norm", "self_attn_layer_norm", "attn_ln"},
    {"attn_q", "self_attn.q_proj", "attn.query"},
    {"attn_k", "self_attn.k_proj", "attn.key"},
    {"attn_v", "self_attn.v_proj", "attn.value"},
    {"attn_output", "self_attn.out_proj", "attn.out"},
    {"cross_attn_norm", "encoder_attn_layer_norm", "cross_attn_ln"},
    {"cross_attn_q", "encoder_attn.q_proj", "cross_attn.query"},
    {"cross_attn_k", "encoder_attn.k_proj", "cross_attn.key"},
    {"cross_attn_v", "encoder_attn.v_proj", "cross_attn.value"},
    {"cross_attn_output", "encoder_attn.out_proj", "cross_attn.out"},
    {"ffn_norm", "final_layer_norm", "mlp_ln"},
    {"ffn_up", "fc1", "mlp.0"},
    {"ffn_down", "fc2", "mlp.2"},
});

constexpr auto other_tensors = std::to_array<Name>({
    {"enc.position_embd.weight", "encoder.embed_positions.weight", "encoder.positional_embedding"},
    {"enc.output_norm.weight", "encoder.layer_norm.weight", "encoder.ln_post.weight"},
    {"enc.output_norm.bias", "encoder.layer_norm.bias", "encoder.ln_post.bias"},
    {"token_embd.weight", "decoder.embed_tokens.weight", "decoder.token_embedding.weight"},
    {"position_embd.weight", "decoder.embed_positions.weight", "decoder.positional_embedding"},
    {"output_norm.weight", "decoder.layer_norm.weight", "decoder.ln.weight"},
    {"output_norm.bias", "decoder.layer_norm.bias", "decoder.ln.bias"},
});

void add_tensors(const WhisperSettings& settings, WhisperNames names, ImportedModel& model) {
  const auto stored = [&](const Name& name) {
    return names == WhisperNames::openai ? name.openai : name.transformers;
  };
  const auto add_layers = [&](const Name& prefix, uint32_t count) {
    for (uint32_t index = 0; index < count; ++index) {
      for (const Name& part : layer_parts) {
        for (const char* kind : {"weight", "bias"}) {
          model.add(fmt::format("{}.{}.{}.{}", prefix.ours, index, part.ours, kind),
                    fmt::format("{}.{}.{}.{}", stored(prefix), index, stored(part), kind));
        }
      }
    }
  };
  add_convolution(model, "enc.conv1", "encoder.conv1");
  add_convolution(model, "enc.conv2", "encoder.conv2");
  add_layers({"enc.blk", "encoder.layers", "encoder.blocks"}, settings.encoder.layers);
  add_layers({"blk", "decoder.layers", "decoder.blocks"}, settings.decoder.layers);
  for (const Name& name : other_tensors) model.add(name.ours, stored(name));
}

void set_stack(const std::string& prefix, const WhisperSettings::Stack& stack, ImportedModel& model) {
  model.set(prefix + "block_count", stack.layers);
  model.set(prefix + "context_length", stack.positions);
  model.set(prefix + "feed_forward_length", stack.hidden);
  model.set(prefix + "attention.head_count", stack.heads);
}

void set_languages(const WhisperSettings& settings, ImportedModel& model) {
  std::vector<std::string> codes;
  std::vector<std::string> names;
  std::vector<int32_t> tokens;
  for (const auto& [code, token] : settings.languages) {
    const auto known = std::ranges::find(known_languages, code, &Language::code);
    codes.push_back(code);
    names.emplace_back(known == known_languages.end() ? code : known->names);
    tokens.push_back(token);
  }
  model.set("language.codes", std::move(codes));
  model.set("language.names", std::move(names));
  model.set("language.tokens", std::move(tokens));
}

}  // namespace

WhisperSettings::WhisperSettings(uint32_t token_count)
    : tokens(token_count),
      end(tokens > english_only_tokens ? 50257 : 50256),
      start(end + 1),
      no_timestamps(std::max(tokens, timestamps + 2) - timestamps - 1) {
  if (tokens <= english_only_tokens) return;
  const size_t count = std::min<size_t>(no_timestamps - start - 6, known_languages.size());
  for (size_t index = 0; index < count; ++index)
    languages.emplace_back(known_languages[index].code, start + 1 + index);
}

void describe_whisper(const WhisperSettings& settings, WhisperNames names, ImportedModel& model) {
  model.set("layout_version", whisper_layout_version);
  model.set("vocab_size", settings.tokens);
  model.set("embedding_length", settings.width);
  model.set("encoder.mel_count", settings.bands);
  set_stack("encoder.", settings.encoder, model);
  set_stack("", settings.decoder, model);
  model.set("token.end", settings.end);
  model.set("token.start", settings.start);
  model.set("token.no_timestamps", settings.no_timestamps);
  model.set("latest_first_timestamp", settings.latest_first_timestamp);
  if (!settings.suppressed.empty()) model.set("suppressed_tokens", settings.suppressed);
  if (!settings.suppressed_first.empty()) model.set("suppressed_first_tokens", settings.suppressed_first);
  if (!settings.languages.empty()) set_languages(settings, model);
  add_tensors(settings, names, model);
}

}  // namespace quern
