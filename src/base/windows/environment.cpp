#include "base/environment.h"

#include "base/windows/win32.h"

namespace quern {

std::optional<std::string> environment_variable(const char* name) {
  const std::wstring wide_name = to_utf16(name);
  const std::wstring value = filled_by(
      [&](wchar_t* text, DWORD room) { return GetEnvironmentVariableW(wide_name.c_str(), text, room); });
  if (value.empty()) return std::nullopt;
  return from_utf16(value);
}

bool is_variable_set(const char* name) {
  return GetEnvironmentVariableW(to_utf16(name).c_str(), nullptr, 0) != 0;
}

// Not HOME, which only some shells set: Python, and so huggingface_hub, ignores it.
std::string home_folder() { return environment_variable("USERPROFILE").value_or(""); }

std::string caches_folder() { return environment_variable("LOCALAPPDATA").value_or(""); }

TemporaryFolder temporary_folder() {
  return {from_utf16(filled_by([](wchar_t* text, DWORD room) { return GetTempPathW(room, text); })), "TMP"};
}

}  // namespace quern
