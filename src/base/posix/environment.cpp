#include "base/environment.h"

#include <cstdlib>

#include "base/file.h"

namespace quern {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool is_variable_set(const char* name) { return std::getenv(name) != nullptr; }

std::string home_folder() {
  return environment_variable("HOME").value_or(environment_variable("USERPROFILE").value_or(""));
}

std::string caches_folder() {
#ifdef __APPLE__
  constexpr const char* below_home = "Library/Caches";
#else
  constexpr const char* below_home = ".cache";
#endif
  const auto home = environment_variable("HOME");
  return home ? to_utf8(path_from_utf8(*home) / below_home) : "";
}

TemporaryFolder temporary_folder() { return {environment_variable("TMPDIR").value_or("/tmp"), "TMPDIR"}; }

}  // namespace quern
