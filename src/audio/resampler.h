#pragma once

#include <functional>
#include <span>
#include <string>

namespace quern::audio {

// Takes samples off the front of `input`, and gives the number that it wrote. An empty input drains it.
using Resampler = std::function<size_t(std::span<const float>& input, std::span<float> output)>;

// Errors call the recording `name`.
Resampler make_resampler(int from_rate, int to_rate, const std::string& name);

}  // namespace quern::audio
