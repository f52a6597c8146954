#include "base/error.h"
#include "speech/recogniser.h"

namespace quern {

std::unique_ptr<Recogniser> load_whisper(Target, const TensorSource&, Vocabulary, int, const Reporter&) {
  fail(Code::unsupported, "this is not built yet");
}
Workload whisper_workload(const TensorSource&) { fail(Code::unsupported, "this is not built yet"); }

}  // namespace quern
