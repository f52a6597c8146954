// parakeet_tool MODEL.gguf AUDIO...
// Loads the model once, and writes each recording's logits to AUDIO.logits as raw floats.
#include <cstdio>

#include "audio/open_audio.h"
#include "formats/gguf.h"
#include "runtime/registry.h"
#include "speech/parakeet_encoder.h"

using namespace quern;

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv, argv + argc);
    const auto source = open_gguf(words.at(1));
    const auto [graph, model] = build_parakeet(*source);
    const Registry registry(RuntimeOptions::from_environment(), {});
    ParakeetEncoder encoder(model, load_program(registry.open("cpu").alone(), graph, *source, 2, {}), 2);
    for (const std::string& path : std::span(words).subspan(2)) {
      std::vector<float> samples(static_cast<size_t>(parakeet_clip_seconds) * model.sample_rate);
      samples.resize(open_audio({.path = path}, model.sample_rate, {})->read(samples));
      const std::vector<float> logits = encoder.logits(samples);
      AtomicFile file(path + ".logits");
      file.write({reinterpret_cast<const uint8_t*>(logits.data()), logits.size() * sizeof(float)});
      file.commit();
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
