// Windows's own interface. Only its wide functions are called, so the process's code page never matters.
#pragma once

#include <windows.h>

#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace quern {

// What is not valid becomes U+FFFD.
std::wstring to_utf16(std::string_view text);
std::string from_utf16(std::wstring_view text);

// In English where the system has that, and with no full stop.
std::string system_message(DWORD number);

inline HANDLE handle_of(const Descriptor& descriptor) { return LongToHandle(descriptor.native()); }

// Others may still read, write, rename and remove it.
Descriptor open_shared(const Path& path, DWORD access, DWORD disposition, DWORD flags = 0,
                       SECURITY_ATTRIBUTES* security = nullptr);

// Absolute, as the system would read it now.
Path full_path(const Path& path);
// With links resolved. It stays as it is if it cannot be opened.
Path final_path(const Path& path);

// For the functions that fill a buffer and return its length, or else the room that they need. Empty if they
// fail.
template <class Fill>
std::wstring filled_by(Fill fill) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(2 * text.size())) {
    const DWORD size = fill(text.data(), static_cast<DWORD>(text.size()));
    if (size < text.size()) return text.substr(0, size);
  }
}

}  // namespace quern
