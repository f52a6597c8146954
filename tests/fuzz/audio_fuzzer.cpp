// An input is a recording.
#include <cmath>

#include "audio/open_audio.h"
#include "harness.h"

namespace quern::fuzz {
namespace {

// Its start only: a few bytes may stand for hours.
void listen(InputSource source) {
  std::vector<float> samples(1 << 14);
  samples.resize(open_audio(std::move(source), 8000, {})->read(samples));
  for (const float sample : samples) require(std::isfinite(sample), "samples are finite");
}

}  // namespace

void try_input(std::string_view input) {
  if (input.size() % 2 == 0) return listen({.bytes = input});
  listen({.read = [&](std::span<char> bytes) {
    const size_t count = input.copy(bytes.data(), bytes.size());
    input.remove_prefix(count);
    return count;
  }});
}

}  // namespace quern::fuzz
