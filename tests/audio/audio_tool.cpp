// Writes raw floats to standard output.
//   audio_tool decode PATH RATE      a recording; the expected length goes to standard error
//   audio_tool clips PATH RATE       each clip's start, length and whether it is silent
//   audio_tool mel PATH FFT WINDOW BANDS PERIODIC THREADS
#include <cstdio>
#include <string>
#include <vector>

#include "audio/clips.h"
#include "audio/mel.h"
#include "audio/open_audio.h"

using namespace quern;

namespace {

void put(std::span<const float> values) {
  if (!values.empty()) std::fwrite(values.data(), sizeof(float), values.size(), stdout);
}

void run(const std::vector<std::string>& words) {
  const auto number = [&](size_t index) { return std::stoi(words.at(index)); };
  InputSource source{.path = words.at(2)};
  const auto read = [](std::span<char> bytes) { return std::fread(bytes.data(), 1, bytes.size(), stdin); };
  if (words[2] == "-") source = {.read = read, .name = "standard input"};
  const Reporter reporter = {[](std::string_view message) { fmt::print(stderr, "warning: {}\n", message); }};
  const auto audio = open_audio(source, words[1] == "mel" ? 16000 : number(3), reporter);
  if (words[1] == "decode") {
    fmt::print(stderr, "{}", audio->length().value_or(-1));
    std::vector<float> samples(4099);
    while (const size_t count = audio->read(samples)) put(std::span(samples).first(count));
  } else if (words[1] == "clips") {
    ClipCutter cutter(*audio, number(3), 30);
    for (Clip clip = cutter.next(); !clip.samples.empty(); clip = cutter.next()) {
      put({{static_cast<float>(clip.start), static_cast<float>(clip.samples.size()),
            clip.silent ? 1.0F : 0.0F}});
    }
  } else {
    const MelSpectrogram mel(
        {.fft_size = number(3), .window_size = number(4), .bands = number(5), .periodic = number(6) != 0});
    std::vector<float> samples(audio->length().value_or(0));
    audio->read(samples);
    std::vector<float> power(mel.frames_in(std::ssize(samples)) * number(5));
    mel.compute(samples, power, number(7));
    put(power);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s", error.what());
    return 1;
  }
}
