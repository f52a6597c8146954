#include "base/windows/win32.h"

#include <array>

namespace quern {

std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), wide.data(),
                                  static_cast<int>(wide.size())));
  return wide;
}

std::string from_utf16(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), bytes.data(),
                                   static_cast<int>(bytes.size()), nullptr, nullptr));
  return bytes;
}

std::string system_message(DWORD number) {
  constexpr DWORD flags =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::array<wchar_t, 1024> buffer;
  for (const DWORD language : {MAKELANGID(LANG_ENGLISH, SUBLANG_ENGLISH_US), 0}) {
    const DWORD size =
        FormatMessageW(flags, nullptr, number, language, buffer.data(), buffer.size(), nullptr);
    const std::string text = from_utf16({buffer.data(), size});
    if (!text.empty()) return text.substr(0, text.find_last_not_of(". \r\n") + 1);
  }
  return fmt::format("Windows's error {}", number);
}

Descriptor open_shared(const Path& path, DWORD access, DWORD disposition, DWORD flags,
                       SECURITY_ATTRIBUTES* security) {
  constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return Descriptor(
      HandleToLong(CreateFileW(path.c_str(), access, sharing, security, disposition, flags, nullptr)));
}

Path full_path(const Path& path) {
  return filled_by(
      [&](wchar_t* text, DWORD room) { return GetFullPathNameW(path.c_str(), room, text, nullptr); });
}

Path final_path(const Path& path) {
  const Descriptor file = open_shared(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (!file.is_open()) return path;
  const std::wstring name = filled_by(
      [&](wchar_t* text, DWORD room) { return GetFinalPathNameByHandleW(handle_of(file), text, room, 0); });
  // Back to the form that users know, in which '/' and ".." still work.
  if (name.starts_with(LR"(\\?\UNC\)")) return LR"(\\)" + name.substr(8);
  return name.starts_with(LR"(\\?\)") ? Path(name.substr(4)) : path;
}

}  // namespace quern
