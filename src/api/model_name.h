// What a model's name, as a user types it, stands for.
#pragma once

#include <span>
#include <string_view>

#include "base/file.h"
#include "base/reporter.h"
#include "convert/mix.h"

namespace quern::api {

struct ModelLocation {
  Path path;                 // a model's file, or a folder in Hugging Face's layout
  const Mix* mix = nullptr;  // to quantise to while reading
};

// What exists on disk wins. Only a hub name that does not look like a file's reaches the network.
ModelLocation locate_model(std::string_view name, bool needs_weights, const Reporter& reporter);

// Under any name, through links too.
bool is_one_of(const Path& file, std::span<const Path> others);

// Fails, listing the mixes, if there is no such one.
const Mix& mix_named(std::string_view name);

Path locate_adapter(std::string_view name, const Reporter& reporter);

}  // namespace quern::api
