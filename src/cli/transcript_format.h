// A transcript as text, subtitles or JSON, a segment at a time.
#pragma once

#include <quern/speech.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace quern::cli {

class TranscriptFormat {
 public:
  // Throws UsageError unless `name` is txt, srt, vtt or json.
  explicit TranscriptFormat(std::string_view name);

  // Each gives the next piece of the file. Any heading comes with the first, so an early failure writes
  // nothing.
  std::string add(const quern_segment& segment);
  std::string finish() const;

 private:
  enum class Kind : uint8_t { txt, srt, vtt, json };

  std::string heading() const;

  Kind kind_;
  int64_t segments_ = 0;
  std::string language_;  // of the first segment
  std::string text_;      // of all, for JSON
};

}  // namespace quern::cli
