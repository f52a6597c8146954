#include "base/error.h"
#include "import/families.h"

namespace quern {

void import_timm(const Config&, ImportedModel&) { fail(Code::unsupported, "this is not built yet"); }

}  // namespace quern
