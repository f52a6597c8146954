#include "audio/resampler.h"

#include <soxr.h>

#include <memory>

#include "base/error.h"

namespace quern::audio {

Resampler make_resampler(int from_rate, int to_rate, const std::string& name) {
  const auto check = [name](soxr_error_t error) {
    if (error != nullptr) fail(Code::internal, "cannot resample {}: {}", name, error);
  };
  soxr_error_t error = nullptr;
  const std::shared_ptr<soxr> state(soxr_create(from_rate, to_rate, 1, &error, nullptr, nullptr, nullptr),
                                    soxr_delete);
  check(error);
  return [state, check](std::span<const float>& input, std::span<float> output) {
    size_t taken = 0;
    size_t made = 0;
    check(soxr_process(state.get(), input.empty() ? nullptr : input.data(), input.size(), &taken,
                       output.data(), output.size(), &made));
    input = input.subspan(taken);
    return made;
  };
}

}  // namespace quern::audio
