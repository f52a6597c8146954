// What differs in the browser's library. The package downloads models and decodes audio, with the browser's
// help.
#include "audio/decoder.h"
#include "audio/resampler.h"
#include "base/error.h"
#include "hub/hub.h"
#include "runtime/registry.h"

extern "C" decltype(quern_plugin_entry) quern_cpu_entry, quern_reference_entry, quern_webgpu_entry;

namespace quern {

LinkedPlugins linked_plugins() {
  return {{"quern-cpu", quern_cpu_entry},
          {"quern-reference", quern_reference_entry},
          {"quern-webgpu", quern_webgpu_entry}};
}

HubSettings HubSettings::from_environment() { return {}; }

HubModel fetch_model(const HubName& name, const HubSettings& /*settings*/, const Reporter& /*reporter*/,
                     const HubNeeds& /*needs*/) {
  fail(Code::not_found, "cannot find {}: mount its files first", name.repository);
}

std::unique_ptr<audio::Decoder> audio::open_decoder(std::unique_ptr<InputBytes> input) {
  fail(Code::unsupported, "cannot decode {}: give its samples", input->name());
}

audio::Resampler audio::make_resampler(int /*from_rate*/, int to_rate, const std::string& name) {
  fail(Code::unsupported, "cannot resample {}: give it at {} Hz", name, to_rate);
}

}  // namespace quern
