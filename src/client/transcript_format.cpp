#include "client/transcript_format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/ascii.h"
#include "base/json_string.h"

namespace quern::client {
namespace {

// A line break could end a cue, and other control characters could steer a terminal.
std::string on_one_line(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return static_cast<uint8_t>(c) < ' ' || c == '\x7F'; }, ' ');
  return std::string(ascii_trimmed(line));
}

std::string as_vtt(std::string_view line) {
  std::string cue;
  for (const char c : line)
    cue += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return cue;
}

// SRT has no escapes, yet players obey <tags>, {\codes} and \N. An invisible word joiner keeps them text.
std::string as_srt(std::string_view line) {
  std::string cue;
  for (size_t index = 0; index < line.size(); ++index) {
    cue += line[index];
    const bool in_arrow = cue.ends_with("--") && line.substr(index + 1).starts_with('>');
    if (in_arrow || line[index] == '<' || line[index] == '{' || line[index] == '\\') cue += "\xE2\x81\xA0";
  }
  return cue;
}

std::string clock_time(int64_t milliseconds, char point) {
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", milliseconds / 3600000, milliseconds / 60000 % 60,
                     milliseconds / 1000 % 60, point, milliseconds % 1000);
}

std::string cue_times(const quern_segment& segment, char point) {
  const int64_t start = std::llround(segment.start * 1000);
  const int64_t end = std::max<int64_t>(std::llround(segment.end * 1000), start + 1);  // WebVTT requires it
  return clock_time(start, point) + " --> " + clock_time(end, point);
}

std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null"; }
std::string json_language(std::string_view code) { return code.empty() ? "null" : json_string(code); }

std::string as_json(const quern_segment& segment) {
  std::string tokens;
  for (const int32_t token : std::span(segment.tokens, segment.token_count)) {
    tokens += fmt::format("{}{}", tokens.empty() ? "" : ", ", token);
  }
  return fmt::format(R"({{"start": {:.3f}, "end": {:.3f}, "text": {}, "language": {}, "tokens": [{}], )"
                     R"("temperature": {}, "avg_logprob": {}, "no_speech_prob": {}}})",
                     segment.start, segment.end, json_string(segment.text), json_language(segment.language),
                     tokens, json_number(segment.temperature), json_number(segment.average_log_probability),
                     json_number(segment.no_speech_probability));
}

}  // namespace

std::optional<TranscriptFormat::Kind> TranscriptFormat::kind_named(std::string_view name) {
  constexpr std::array<std::string_view, 4> names = {"txt", "srt", "vtt", "json"};
  const auto index = std::ranges::find(names, name) - names.begin();
  return index < std::ssize(names) ? std::optional(static_cast<Kind>(index)) : std::nullopt;
}

std::string TranscriptFormat::heading() const {
  if (segments_ > 0) return "";
  return kind_ == Kind::vtt ? "WEBVTT\n\n" : kind_ == Kind::json ? R"({"segments": [)" : "";
}

std::string TranscriptFormat::add(const quern_segment& segment) {
  const std::string line = on_one_line(segment.text);
  if (line.empty()) return "";
  const std::string before = heading();
  const bool first = segments_++ == 0;
  switch (kind_) {
    case Kind::txt: return line + '\n';
    case Kind::srt: return fmt::format("{}\n{}\n{}\n\n", segments_, cue_times(segment, ','), as_srt(line));
    case Kind::vtt: return fmt::format("{}{}\n{}\n\n", before, cue_times(segment, '.'), as_vtt(line));
    case Kind::json: break;
  }
  if (first) language_ = segment.language;
  text_.append(first ? "" : " ").append(segment.text);
  return before + (first ? "\n  " : ",\n  ") + as_json(segment);
}

std::string TranscriptFormat::finish() const {
  if (kind_ != Kind::json) return heading();
  return fmt::format("{}\n], \"language\": {}, \"text\": {}}}\n", heading(), json_language(language_),
                     json_string(text_));
}

}  // namespace quern::client
