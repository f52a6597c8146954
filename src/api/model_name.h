// What a model's name, as a user types it, stands for.
#pragma once

#include <string_view>

#include "base/file.h"
#include "base/reporter.h"
#include "convert/mix.h"

namespace quern::api {

struct ModelLocation {
  Path path;                 // a GGUF file, or a folder in Hugging Face's layout
  const Mix* mix = nullptr;  // to quantise to while reading
};

// What exists on disk wins. Only a hub name that does not look like a file's reaches the network.
ModelLocation locate_model(std::string_view name, const Reporter& reporter);

// Fails, listing the mixes, if there is no such one.
const Mix& mix_named(std::string_view name);

}  // namespace quern::api
