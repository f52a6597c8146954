#pragma once

#include <ctime>

namespace quern {

// The date and time now, in the user's time zone. Unlike std::localtime, it is safe on any thread.
inline std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
#ifdef _WIN32
  localtime_s(&parts, &now);
#else
  localtime_r(&now, &parts);
#endif
  return parts;
}

}  // namespace quern
