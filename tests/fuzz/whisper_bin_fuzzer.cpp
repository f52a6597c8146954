// An input is one of whisper.cpp's model files. The least of them is large, so between its parts lie runs of
// zeros, each as long as the four bytes after the separator say.
#include "base/numbers.h"
#include "import/whisper.h"
#include "models/whisper.h"
#include "use_tensors.h"

void quern::fuzz::try_input(std::string_view input) {
  constexpr size_t largest_file = 1 << 20;
  std::string file;
  for (std::string_view part : split_parts(input)) {
    if (!file.empty() && part.size() >= sizeof(uint32_t)) {
      file.append(load_unaligned<uint32_t>(part.data()) % (largest_file / 4), '\0');
      part.remove_prefix(sizeof(uint32_t));
    }
    file += part;
    if (file.size() > largest_file) return;
  }
  const Path path = write_file("model.bin", file);
  if (!is_whisper_bin(path)) return;
  const WhisperBin bin = open_whisper_bin(path);
  use_tensors(*bin.model);
  const WhisperInfo info = build_whisper(*bin.model).info;
  require(std::ssize(bin.tokens) == info.tokens.end, "every text token has a spelling");
}
