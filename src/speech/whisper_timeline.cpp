#include "speech/whisper_timeline.h"

#include <algorithm>
#include <deque>

#include "speech/whisper_background.h"
#include "speech/whisper_recording.h"

namespace quern {
namespace {

// In frames. The model starts its first segment within a second of the window's start, whatever it hears.
constexpr int64_t long_pause = 100;
constexpr int64_t lead_in = 20;
constexpr int64_t long_background = 500;
constexpr int64_t timestamp_lateness = 70;
constexpr int64_t shortest_word = 20;
constexpr int64_t unbounded = INT64_MAX / 1024;

// A part of the recording whose windows follow one another: each starts where the text before it ended. For a
// batch, or without timestamps, the recording is cut at pauses into stretches that fit a window. Otherwise it
// is one.
struct Stretch {
  Frames left;
  bool begun = false;
  int64_t longest_window = unbounded;  // for the next one only
  std::vector<Segment> segments;       // that wait for earlier stretches

  bool done() const { return left.size() <= 0; }
};

class Timeline {
 public:
  Timeline(AudioStream& audio, WhisperDecoder& decoder, const WhisperInfo& info, const Tokenizer& tokenizer,
           const TranscribeOptions& options, const Reporter& reporter)
      : audio_(audio),
        recording_(audio),
        decoder_(decoder),
        info_(info),
        tokenizer_(tokenizer),
        options_(options),
        reporter_(reporter),
        mel_({.bands = static_cast<int>(info.bands)}) {}

  void run(const std::function<void(const Segment&)>& on_segment) {
    if (options_.batch == 1 && options_.timestamps) {
      stretches_.push_back({{0, unbounded}});
      uncut_ = unbounded;
    }
    for (cut_stretches(); !stretches_.empty(); cut_stretches()) {
      decode_round();
      for (; !stretches_.empty(); stretches_.pop_front()) {
        Stretch& front = stretches_.front();
        for (const Segment& segment : std::exchange(front.segments, {})) on_segment(segment);
        passed_ = front.left.first;
        if (!front.done()) break;
      }
      recording_.forget_before(passed_);
      report();
    }
    if (const uint64_t total = milliseconds_passed(); total > 0)
      reporter_.progress("transcribing", total, total);
  }

 private:
  uint64_t milliseconds_passed() const {
    return static_cast<uint64_t>(recording_.seconds_at(passed_) * 1000);
  }

  void report() const {
    const uint64_t total = audio_.length().value_or(0) / (Recording::sample_rate / 1000);
    // The stream's length may be a little off, and only the last report may say that all is done.
    reporter_.progress("transcribing",
                       total == 0 ? milliseconds_passed() : std::min(milliseconds_passed(), total - 1),
                       total);
  }

  void cut_stretches() {
    while (uncut_ != unbounded && std::ssize(stretches_) < 2 * options_.batch &&
           std::ranges::count(stretches_, false, &Stretch::done) < options_.batch) {
      const int64_t limit = uncut_ + info_.frames();
      const int64_t reached = recording_.reach(limit + 1);
      const bool is_last = reached <= limit;
      const int64_t end = is_last ? reached : recording_.best_pause({limit - info_.frames() / 3, limit});
      stretches_.push_back({{uncut_, end}});
      uncut_ = is_last ? unbounded : end;
    }
  }

  // Silence is passed over, since the model makes up words for it. Empty if there was nothing else.
  Frames next_window(Stretch& stretch) {
    Frames& left = stretch.left;
    const int64_t length = std::min(info_.frames(), std::exchange(stretch.longest_window, unbounded));
    const auto window = [&] {
      const int64_t wanted = std::min(left.first + length, left.end);
      const int64_t end = recording_.reach(wanted);
      if (end < wanted) left.end = end;
      return Frames{left.first, end};
    };
    const Frames first = window();
    const int64_t sound = recording_.first_sound(first);
    if (sound == first.end || (stretch.begun && left.size() < shortest_word)) {
      left.first = first.end;
      return {};
    }
    if (sound - left.first > long_pause) left.first = sound - lead_in;
    stretch.begun = true;
    return window();
  }

  // The model makes up words for the noise of a room, too.
  bool passes_over_background(std::span<const float> features, Frames window, Stretch& stretch) const {
    const int64_t sound = recording_.first_sound(window);
    const auto heard =
        features.first(window.size() * info_.bands).subspan((sound - window.first) * info_.bands);
    const int64_t change = sound + background_frames(heard, info_.bands);
    if (change == stretch.left.end) {
      stretch.left.first = change;
    } else if (change - sound > long_background || (change == window.end && window.size() > long_pause)) {
      stretch.left.first = change - 2 * lead_in;  // a word takes a moment to show
    }
    return stretch.left.first > window.first;
  }

  void decode_round() {
    std::vector<std::pair<Stretch*, Frames>> windows;
    for (Stretch& stretch : stretches_) {
      const Frames window = stretch.done() ? Frames{} : next_window(stretch);
      if (window.size() == 0) continue;
      report();
      std::vector<float> features = recording_.features(window, info_.frames(), mel_, options_.threads);
      if (passes_over_background(features, window, stretch)) continue;
      decoder_.add_window(std::move(features), window.size());
      windows.emplace_back(&stretch, window);
    }
    if (windows.empty()) return;
    const std::vector<WindowText> texts = decoder_.decode([&] { report(); });
    for (size_t index = 0; index < windows.size(); ++index)
      take(texts[index], windows[index].second, *windows[index].first);
  }

  void take(const WindowText& text, Frames window, Stretch& stretch) {
    if (text.verdict == Verdict::divide) {
      const int64_t third = window.size() / 3;
      stretch.longest_window =
          recording_.best_pause({window.first + third, window.end - third}) - window.first;
      return;
    }
    stretch.left.first = window.end;
    // The model can be sure of a word in faint hiss, even as it doubts that there is speech.
    if (text.verdict == Verdict::no_speech || (!text.seems_spoken() && recording_.is_steady(window))) return;
    if (text.verdict <= Verdict::gibberish) {
      return warn(window,
                  "is left out, since the model made only gibberish of it: if it is speech, name its "
                  "language or try a larger model");
    }
    take_segments(text, window, stretch);
    const Frames taken = {window.first, stretch.left.first};
    if (text.verdict == Verdict::unlikely) warn(taken, "gave only unlikely text: check it");
    if (text.verdict == Verdict::repeats) warn(taken, "gave text that repeats itself: check it");
  }

  void warn(Frames frames, std::string_view problem) const {
    reporter_.warn(fmt::format("the audio from {:.1f} to {:.1f} seconds {}",
                               recording_.seconds_at(frames.first), recording_.seconds_at(frames.end),
                               problem));
  }

  // If the last segment is never closed, its speech goes on past the window, and the next window starts with
  // it.
  void take_segments(const WindowText& text, Frames window, Stretch& stretch) {
    const WhisperTokens& layout = info_.tokens;
    const auto frame_of = [&](int32_t token, int64_t otherwise) {
      if (!layout.is_timestamp(token)) return otherwise;
      return std::min(window.first + (token - layout.first_timestamp()) * whisper::frames_per_position,
                      window.end);
    };
    int64_t closed_at = window.first;
    for (TokenSpan rest = text.tokens; !rest.empty();) {
      const TokenSpan tokens = first_segment(layout, rest);
      rest = rest.subspan(tokens.size());
      const bool closed = is_closed(layout, tokens);
      if (!closed && closed_at > window.first) {
        stretch.left.first = closed_at;
        return;
      }
      if (!closed && text.reached_limit) {
        warn(window,
             "has more text than the model can write at once, and its end is missing: try a shorter "
             "prompt, or none");
      }
      const int64_t opened_at = frame_of(tokens.front(), window.first);
      closed_at = frame_of(tokens.back(), window.end);
      if (text.verdict == Verdict::partial && rest.empty() && closed_at < window.end) {
        // A timestamp may lie inside the next word, which the next window would then miss.
        closed_at = recording_.best_pause(
            {std::max(opened_at, closed_at - timestamp_lateness), std::min(closed_at + lead_in, window.end)});
      }
      add_segment(text, tokens, {opened_at, closed_at}, stretch);
    }
    if ((text.reached_limit || text.verdict == Verdict::partial) && closed_at > window.first)
      stretch.left.first = closed_at;
  }

  void add_segment(const WindowText& text, TokenSpan tokens, Frames frames, Stretch& stretch) {
    std::string words = text_of(tokenizer_, info_.tokens, tokens);
    if (words.empty() || frames.size() == 0) return;
    decoder_.remember(tokens, text);
    if (const int64_t loud = recording_.first_loud(frames); loud - frames.first > long_pause)
      frames.first = loud - lead_in;
    std::vector<int32_t> spoken;
    std::ranges::copy_if(tokens, std::back_inserter(spoken),
                         [&](int32_t token) { return token < info_.tokens.end; });
    stretch.segments.push_back({recording_.seconds_at(frames.first), recording_.seconds_at(frames.end),
                                std::move(words), std::move(spoken), text.language, text.temperature,
                                text.average_log_probability, text.no_speech_probability});
  }

  const AudioStream& audio_;
  Recording recording_;
  WhisperDecoder& decoder_;
  const WhisperInfo& info_;
  const Tokenizer& tokenizer_;
  const TranscribeOptions& options_;
  const Reporter& reporter_;
  MelSpectrogram mel_;
  std::deque<Stretch> stretches_;
  int64_t uncut_ = 0;   // the first frame in no stretch, or `unbounded` if there is none
  int64_t passed_ = 0;  // all segments before this frame have been given
};

}  // namespace

void transcribe_windows(AudioStream& audio, WhisperDecoder& decoder, const WhisperInfo& info,
                        const Tokenizer& tokenizer, const TranscribeOptions& options,
                        const std::function<void(const Segment&)>& on_segment, const Reporter& reporter) {
  Timeline(audio, decoder, info, tokenizer, options, reporter).run(on_segment);
}

}  // namespace quern
