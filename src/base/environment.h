// The process's environment, in UTF-8.
#pragma once

#include <optional>
#include <string>

namespace quern {

// A variable that is set to nothing counts as unset.
std::optional<std::string> environment_variable(const char* name);
// Even to nothing.
bool is_variable_set(const char* name);

// Both are empty for a user who has no home.
std::string home_folder();
// Where this system's programs keep a user's caches.
std::string caches_folder();

struct TemporaryFolder {
  std::string path;
  const char* variable;  // with which a user chooses another
};
TemporaryFolder temporary_folder();

}  // namespace quern
