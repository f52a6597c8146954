// A transcript as text, subtitles or JSON, a segment at a time.
#pragma once

#include <quern/speech.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace quern::client {

class TranscriptFormat {
 public:
  enum class Kind : uint8_t { txt, srt, vtt, json };
  static std::optional<Kind> kind_named(std::string_view name);

  explicit TranscriptFormat(Kind kind) : kind_(kind) {}

  // Each gives the next piece of the file. Any heading comes with the first, so an early failure writes
  // nothing.
  std::string add(const quern_segment& segment);
  std::string finish() const;

 private:
  std::string heading() const;

  Kind kind_;
  int64_t segments_ = 0;
  std::string language_;  // of the first segment
  std::string text_;      // of all, for JSON
};

}  // namespace quern::client
