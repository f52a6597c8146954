#include <quern/speech.h>

#include <exception>

#include "base/ascii.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/library.h"
#include "cli/terminal.h"
#include "client/transcript_format.h"

namespace quern::cli {
namespace {

// Checked before the model is downloaded or loaded.
std::string audio_path(const Arguments& arguments) {
  std::vector<std::string> paths = arguments.media;
  if (arguments.file) paths.push_back(*arguments.file);
  if (paths.empty()) throw UsageError("name a recording after the model, or - for standard input");
  if (paths.size() > 1) {
    throw UsageError(fmt::format("give one recording, not {}: a transcript has one timeline", paths.size()));
  }
  if (paths[0] == "-") {
    if (is_terminal(Stream::input)) throw UsageError("standard input is a terminal: pipe a recording in");
    return paths[0];
  }
  const Path path = path_from_utf8(paths[0]);
  std::error_code error;
  if (!exists(status(path, error))) fail(Code::not_found, "cannot open {}: {}", paths[0], error.message());
  if (equivalent(path, path_from_utf8(arguments.output), error)) {
    throw UsageError(
        fmt::format("{} is the recording, which would be lost: name another output", arguments.output));
  }
  return paths[0];
}

SpeechModel load_speech_model(const Arguments& arguments, Console& console) {
  const CheckedModel checked = check_model(arguments, console);
  const quern_model_options options = model_options(arguments, console);
  auto model =
      make<SpeechModel>(quern_speech_model_load, checked.runtime.get(), checked.source.get(), &options);
  const quern_speech_model_info info = info_of(model);
  note_device(info.device, info.device_description, info.device_variant, console);
  return model;
}

quern_transcribe_options transcribe_options(const Arguments& arguments, Console& console) {
  const TranscribeArguments& asked = arguments.transcribe;
  const int flags = (asked.translate ? QUERN_SPEECH_TRANSLATE : 0) |
                    (asked.no_timestamps ? QUERN_SPEECH_NO_TIMESTAMPS : 0) |
                    (asked.no_fallback ? QUERN_SPEECH_NO_FALLBACK : 0) |
                    (asked.previous_text ? QUERN_SPEECH_PREVIOUS_TEXT : 0);
  return {.size = sizeof(quern_transcribe_options),
          .reporter = console.reporter(),
          .flags = static_cast<uint32_t>(flags),
          .threads = arguments.threads,
          .language = asked.language == "auto" ? nullptr : asked.language.c_str(),
          .prompt = arguments.prompt ? arguments.prompt->c_str() : nullptr,
          .beam = asked.beam,
          .batch = asked.batch_windows,
          .temperature = asked.temperature,
          .seed = static_cast<uint64_t>(asked.seed)};
}

TranscriptFormat::Kind format_kind(const Arguments& arguments) {
  if (const std::string& name = arguments.transcribe.format; !name.empty()) {
    if (const auto kind = TranscriptFormat::kind_named(name)) return *kind;
    throw UsageError(fmt::format("--format takes txt, srt, vtt or json, not \"{}\"", name));
  }
  const std::string extension = ascii_lower(to_utf8(path_from_utf8(arguments.output).extension()));
  return TranscriptFormat::kind_named(extension.empty() ? "" : extension.substr(1))
      .value_or(TranscriptFormat::Kind::txt);
}

// Goes to standard output as it comes, or to a file when it is whole.
class Transcript {
 public:
  Transcript(const Arguments& arguments, Console& console)
      : console_(console), format_(format_kind(arguments)) {
    if (!arguments.output.empty() && arguments.output != "-") file_.emplace(path_from_utf8(arguments.output));
  }

  void make(const SpeechModel& model, const std::string& path, quern_transcribe_options options) {
    options.user = this;
    options.on_segment = [](void* self, const quern_segment* segment) {
      return static_cast<Transcript*>(self)->add(*segment) ? 1 : 0;
    };
    const quern_audio file{.size = sizeof file, .path = path.c_str()};
    const quern_audio piped{.size = sizeof piped,
                            .name = standard_input_.name().c_str(),
                            .user = this,
                            .read = [](void* self, void* bytes, size_t capacity) {
                              return static_cast<Transcript*>(self)->read(static_cast<char*>(bytes),
                                                                          capacity);
                            }};
    try {
      call(quern_transcribe, model.get(), path == "-" ? &piped : &file, &options);
    } catch (const Error&) {
      if (failure_) std::rethrow_exception(failure_);
      throw;
    }
    // Ctrl-C also ends the program that fills a pipe, which looks like the end of the audio.
    check_interruption();
    write(format_.finish());
    if (file_) file_->commit();
    if (!heard_) console_.note("note: no speech was found");
  }

 private:
  void write(std::string_view text) { file_ ? file_->write(text) : console_.output(text); }

  int64_t read(char* bytes, size_t capacity) noexcept {
    try {
      if (unread_.empty()) unread_ = standard_input_.read_some();
      const size_t count = unread_.copy(bytes, capacity);
      unread_.erase(0, count);
      return static_cast<int64_t>(count);
    } catch (...) {
      failure_ = std::current_exception();
      return -1;
    }
  }

  bool add(const quern_segment& segment) noexcept {
    try {
      const std::string text = format_.add(segment);
      heard_ = heard_ || !text.empty();
      write(text);
      return true;
    } catch (...) {
      failure_ = std::current_exception();
      return false;
    }
  }

  Console& console_;
  InputFile standard_input_{"-"};
  std::string unread_;
  TranscriptFormat format_;
  std::optional<AtomicFile> file_;
  std::exception_ptr failure_;
  bool heard_ = false;
};

}  // namespace

void transcribe_command(const Arguments& arguments, Console& console) {
  Transcript transcript(arguments, console);
  const std::string path = audio_path(arguments);
  transcript.make(load_speech_model(arguments, console), path, transcribe_options(arguments, console));
}

}  // namespace quern::cli
