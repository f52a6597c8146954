// whisper_tool PLUGINS GGUF FEATURES OUTPUT PREFIX TOKEN...: writes the encoder's result, and then the logits
// after the first PREFIX tokens and after each later one. All are raw floats.
#include <cstdio>

#include "base/error.h"
#include "formats/gguf.h"
#include "runtime/registry.h"
#include "speech/whisper_runner.h"

namespace quern {
namespace {

void write(AtomicFile& file, std::span<const float> values) {
  file.write({reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()});
}

void run(std::span<char*> arguments) {
  const auto source = open_gguf(arguments[2]);
  const auto [info, graph] = build_whisper(*source, true);
  const Target target = Registry({.backend_path = {arguments[1]}}, {}).open("cpu");
  // The second of two windows, so that the page tables matter.
  WhisperRunner runner(load_program(target, graph, *source, 2, {}), info, 2, 1, 2);

  const auto file = MappedFile::open(arguments[3]);
  const auto* features = reinterpret_cast<const float*>(file->data().data());
  std::vector<float> encoded(info.audio_positions * graph[graph.outputs()[1]].type.columns());
  runner.encode(1, {features, features + info.frames() * info.bands}, encoded.data());
  AtomicFile output(arguments[4]);
  write(output, encoded);

  std::vector<int32_t> tokens;
  for (const char* token : arguments.subspan(6)) {
    tokens.push_back(std::stoi(token));
    const Beams beams = {1, {tokens}};
    if (tokens.size() >= std::stoul(arguments[5])) write(output, runner.decode({&beams, 1}));
  }
  output.commit();
}

}  // namespace
}  // namespace quern

int main(int argc, char** argv) {
  if (argc < 7) return 2;
  try {
    quern::run({argv, argv + argc});
    return 0;
  } catch (...) {
    std::fputs(quern::current_error().what(), stderr);
    return 1;
  }
}
