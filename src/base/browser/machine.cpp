#include "base/machine.h"

#include <emscripten.h>
#include <emscripten/heap.h>
#include <emscripten/threading.h>

#include "base/resources.h"

namespace quern {

int usable_cores() { return startable_threads(); }

// A page starts its workers before the module, if it can have any.
int startable_threads() {
  return emscripten_has_threading_support() != 0 ? MAIN_THREAD_EM_ASM_INT(return Module["threads"]) : 1;
}

int64_t memory_limit() { return static_cast<int64_t>(emscripten_get_heap_max()); }

std::optional<int64_t> available_memory() { return std::nullopt; }

}  // namespace quern
