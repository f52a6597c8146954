// What each system says of its machine. base/resources.h is for everybody else.
#pragma once

#include <cstdint>
#include <optional>

namespace quern {

// Two hardware threads of one core share its multipliers and its path to memory, so they count once.
int usable_cores();
int startable_threads();
// What could be taken now without swapping, where the system says.
std::optional<int64_t> available_memory();

}  // namespace quern
