#include "base/error.h"
#include "import/families.h"

namespace quern {

void import_parakeet(const Config&, ImportedModel&) { fail(Code::unsupported, "this is not built yet"); }

}  // namespace quern
