#include "base/shared_library.h"

#include "base/error.h"
#include "base/windows/win32.h"

namespace quern {
namespace {

// Looks beside this library, beside the program and in the system's folder, and not along PATH.
std::shared_ptr<void> open_library(const Path& name, DWORD more_places) {
  DLL_DIRECTORY_COOKIE own = AddDllDirectory(own_folder().c_str());
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // or a damaged file would open a dialog
  HMODULE module = LoadLibraryExW(name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | more_places);
  const DWORD number = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (own != nullptr) RemoveDllDirectory(own);
  if (module != nullptr) return {module, FreeLibrary};

  const std::string file = to_utf8(name.filename());
  if (number == ERROR_BAD_EXE_FORMAT)
    fail(Code::device, "{}, or one that it needs, is no DLL for this machine", file);
  if (number == ERROR_MOD_NOT_FOUND && name.is_absolute() && size_on_disk(name))
    fail(Code::device, "{} needs a DLL that is neither beside it nor in {}", file, to_utf8(own_folder()));
  fail(Code::device, "{}: {}", file, system_message(number));
}

}  // namespace

SharedLibrary::SharedLibrary(const Path& path)
    : handle_(open_library(full_path(path), LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR)) {}

SharedLibrary SharedLibrary::of_system(const char* name) {
  SharedLibrary library;
  library.handle_ = open_library(name, 0);
  return library;
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_.get()), name));
}

Path own_folder() {
  HMODULE self = nullptr;
  if (GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          reinterpret_cast<const wchar_t*>(&own_folder), &self) == 0) {
    fail(Code::internal, "the system cannot say where the quern library lies");
  }
  const auto fill = [&](wchar_t* text, DWORD room) { return GetModuleFileNameW(self, text, room); };
  return final_path(filled_by(fill)).parent_path();
}

}  // namespace quern
