#include "base/error.h"
#include "models/model_file.h"
#include "models/whisper.h"

namespace quern {
namespace {

constexpr int64_t whisper_layout_version = 1;

int32_t checked(std::string_view key, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return static_cast<int32_t>(value);
  fail(Code::bad_file,
       "the setting whisper.{} has {}, outside {} to {}: the model is damaged, download it again", key, value,
       least, most);
}

std::vector<int32_t> ids(const Metadata& metadata, const std::string& key, int64_t least, int64_t most) {
  std::vector<int32_t> result;
  for (const int64_t id : metadata.integers("whisper." + key).value_or(std::vector<int64_t>())) {
    result.push_back(checked(key, id, least, most));
  }
  return result;
}

std::vector<WhisperLanguage> languages_of(const Metadata& metadata, const WhisperTokens& tokens) {
  const auto* codes = metadata.strings("whisper.language.codes");
  const auto* names = metadata.strings("whisper.language.names");
  const std::vector<int32_t> marks =
      ids(metadata, "language.tokens", tokens.start + 1, tokens.translate() - 1);
  if (codes == nullptr && marks.empty()) return {};
  if (codes == nullptr || names == nullptr || codes->size() != marks.size() ||
      names->size() != marks.size()) {
    fail(Code::bad_file,
         "the whisper.language lists differ in length: the model is damaged, convert it again");
  }
  std::vector<WhisperLanguage> languages(marks.size());
  for (size_t i = 0; i < marks.size(); ++i) languages[i] = {(*codes)[i], (*names)[i], marks[i]};
  return languages;
}

void check_version(const Metadata& metadata) {
  const auto version = metadata.integer("whisper.layout_version");
  if (!version) {
    fail(Code::unsupported,
         "this Whisper file is in another program's layout: use the model's Hugging Face "
         "folder, its whisper.cpp .bin file, or what `quern convert` makes of either");
  }
  if (*version != whisper_layout_version) {
    fail(Code::unsupported,
         "whisper.layout_version is {} and this quern reads {}: convert the model again, or "
         "update quern",
         *version, whisper_layout_version);
  }
}

}  // namespace

WhisperInfo read_whisper_info(const TensorSource& source) {
  const Metadata& metadata = source.metadata();
  check_version(metadata);
  ir::Builder unused;
  const ModelFile file(source, unused);
  const auto setting = [&](std::string_view key, int64_t least, int64_t most) {
    return checked(key, file.count(key), least, most);
  };
  WhisperInfo info = {setting("encoder.mel_count", 1, 201), setting("encoder.context_length", 100, 15000),
                      setting("context_length", 16, 4096)};
  WhisperTokens& tokens = info.tokens;
  tokens.count = setting("vocab_size", 16, 1 << 20);
  tokens.no_timestamps = setting("token.no_timestamps", 8, tokens.count - 3);
  tokens.start = setting("token.start", 2, tokens.translate() - 1);
  tokens.end = setting("token.end", 1, tokens.start - 1);
  const int64_t latest = metadata.integer("whisper.latest_first_timestamp").value_or(info.audio_positions);
  tokens.latest_first_timestamp = checked("latest_first_timestamp", latest, 0, 1 << 20);
  tokens.suppressed = ids(metadata, "suppressed_tokens", 0, tokens.count - 1);
  tokens.suppressed_first = ids(metadata, "suppressed_first_tokens", 0, tokens.count - 1);
  tokens.languages = languages_of(metadata, tokens);
  return info;
}

}  // namespace quern
