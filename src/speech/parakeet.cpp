#include "base/error.h"
#include "speech/recogniser.h"

namespace quern {

std::unique_ptr<Recogniser> load_parakeet(Target, const TensorSource&, Vocabulary, int, const Reporter&) {
  fail(Code::unsupported, "this is not built yet");
}
Workload parakeet_workload(const TensorSource&) { fail(Code::unsupported, "this is not built yet"); }

}  // namespace quern
