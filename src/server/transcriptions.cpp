// POST /v1/audio/transcriptions and /v1/audio/translations
#include <fmt/ranges.h>
#include <zlib.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json_string.h"
#include "base/numbers.h"
#include "base/printable.h"
#include "client/transcript_format.h"
#include "server/fields.h"
#include "server/limits.h"
#include "server/replies.h"
#include "server/visit.h"

namespace quern::server {
namespace {

double compression_ratio(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::vector<Bytef> packed(size);
  if (compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK)
    throw std::bad_alloc();
  return static_cast<double>(text.size()) / static_cast<double>(size);
}

// Gathers segments into one of the API's formats.
class TranscriptBody {
 public:
  explicit TranscriptBody(std::string format) : format_(std::move(format)) {
    if (const auto kind = client::TranscriptFormat::kind_named(format_); kind && format_ != "json")
      subtitles_.emplace(*kind);
  }

  void add(const quern_segment& segment) {
    if (subtitles_) {
      text_ += subtitles_->add(segment);
      return;
    }
    if (*segment.text == '\0') return;
    if (text_.empty()) language_ = segment.language;
    text_.append(text_.empty() ? "" : " ").append(segment.text);
    segments_.push_back(fmt::format(
        R"({{"id":{},"seek":{},"start":{:.3f},"end":{:.3f},"text":{},"tokens":[{}],"temperature":{:.2f},)"
        R"("avg_logprob":{},"compression_ratio":{:.4f},"no_speech_prob":{:.6f}}})",
        segments_.size(), std::llround(segment.start * 100), segment.start, segment.end,
        json_string(segment.text), fmt::join(segment.tokens, segment.tokens + segment.token_count, ","),
        segment.temperature, log_probability_json(segment.average_log_probability),
        compression_ratio(segment.text), segment.no_speech_probability));
  }

  Response finish(double seconds, bool is_translation) const {
    const char* type = format_ == "vtt" ? "text/vtt; charset=utf-8" : "text/plain; charset=utf-8";
    if (subtitles_) return {text_ + subtitles_->finish(), type};
    if (format_ == "text") return {text_ + '\n', type};
    if (format_ == "json") return {fmt::format(R"({{"text":{}}})", json_string(text_))};
    return {fmt::format(R"({{"task":"{}","language":{},"duration":{:.3f},"text":{},"segments":[{}]}})",
                        is_translation ? "translate" : "transcribe",
                        json_string(is_translation ? "en" : language_), seconds, json_string(text_),
                        fmt::join(segments_, ","))};
  }

 private:
  std::string format_;
  std::optional<client::TranscriptFormat> subtitles_;
  std::string text_;
  std::string language_;
  std::vector<std::string> segments_;
};

bool is_number(std::string_view text, double& number) {
  const auto [end, error] = parse_number(text, number);
  return error == std::errc() && end == text.data() + text.size() && std::isfinite(number);
}

// The form's other fields, with their values as JSON would have them. `file` gets the recording.
Json form_as_json(std::vector<FormField> form, std::optional<std::string>& file) {
  Json fields = Json::object();
  for (auto& [name, content] : form) {
    double number = 0;
    if (name == "file") {
      if (file) refuse("file", "the form has two files: a transcript has one timeline");
      file = std::move(content);
    } else if (!is_valid_utf8(name + content) || content.find('\0') != std::string::npos) {
      refuse(printable(name), "{} is not UTF-8 text", printable(name));
    } else if (name.ends_with("[]") || (name == "timestamp_granularities" && !content.empty())) {
      // OpenAI's own clients mark a list with brackets, and those generated from its spec do not.
      Json& list = fields[name.substr(0, name.size() - (name.ends_with("[]") ? 2 : 0))];
      if (!list.is_array()) list = Json::array();
      list.push_back(content);
    } else if (name == "stream" && (content == "false" || content == "False")) {
      fields[name] = false;
    } else if (name == "temperature" && is_number(content, number)) {
      fields[name] = number;
    } else if (!content.empty()) {
      fields[name] = content;
    }
  }
  return fields;
}

// The library's refusals do not say which option they are about, but their words do.
const char* transcription_field_at_fault(const Error& error) {
  if (error.code() == Code::bad_file) return "file";
  const std::string_view message = error.what();
  if (message.find("translat") != std::string_view::npos) return "model";
  for (const char* name : {"language", "prompt", "temperature"}) {
    if (message.find(name) != std::string_view::npos) return name;
  }
  return message.find("only English") != std::string_view::npos ? "language" : "file";
}

void run_transcription(Visit& visit, const std::string& recording, quern_transcribe_options options,
                       TranscriptBody& body) {
  options.reporter = visit.reporter();
  options.threads = visit.model.threads();
  options.user = &body;
  options.on_segment = [](void* target, const quern_segment* segment) {
    try {
      static_cast<TranscriptBody*>(target)->add(*segment);
      return 1;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  };
  const quern_audio audio{
      .size = sizeof audio, .name = "the file", .bytes = recording.data(), .length = recording.size()};
  try {
    visit.engine->turns.take(
        [&] { visit.check(); },
        [&] { client::call(quern_transcribe, visit.engine->speech.get(), &audio, &options); });
  } catch (const Error& error) {
    blame(transcription_field_at_fault(error), error);
  }
}

Response transcribe(Visit& visit, bool translates) {
  std::optional<std::string> recording;
  const Json form = form_as_json(visit.read_form(), recording);
  if (!recording || recording->empty()) refuse("file", "file is missing or empty: send a recording");
  Fields fields(form);
  visit.check_name(fields.text("model"));
  TranscriptBody body(fields.word("response_format", {"json", "text", "srt", "vtt", "verbose_json"}));
  const std::string language = fields.text("language").value_or("");
  const std::string prompt = fields.text("prompt").value_or("");
  const quern_transcribe_options options{.size = sizeof options,
                                         .flags = translates ? uint32_t{QUERN_SPEECH_TRANSLATE} : 0,
                                         .language = language == "auto" ? nullptr : language.c_str(),
                                         .prompt = prompt.c_str(),
                                         .temperature = fields.number("temperature", 0, 1).value_or(0)};
  fields.lacks("timestamp_granularities", R"(["segment"])");
  fields.lacks("chunking_strategy", R"("auto")");
  fields.lacks("stream", "false");
  fields.finish();

  double seconds = 0;
  visit.on_progress = [&](uint64_t done, uint64_t total) {
    seconds = static_cast<double>(std::max(done, total)) / 1000;
    if (seconds <= visit.settings.audio_seconds) return;
    throw ApiError(
        413,
        fmt::format("the recording is at least {:.1f} seconds long and the limit is {}: split it, or "
                    "raise --audio-limit",
                    seconds, visit.settings.audio_seconds),
        "file", "audio_too_long");
  };
  run_transcription(visit, *recording, options, body);
  Response response = body.finish(seconds, translates);
  for (const std::string& warning : visit.warnings)
    response.headers.emplace_back("Quern-Warning", printable(warning));
  return response;
}

}  // namespace

Response transcriptions_endpoint(const std::shared_ptr<Visit>& visit) { return transcribe(*visit, false); }
Response translations_endpoint(const std::shared_ptr<Visit>& visit) { return transcribe(*visit, true); }

}  // namespace quern::server
