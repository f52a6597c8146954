#pragma once

#include <memory>
#include <string_view>

#include "base/file.h"

namespace quern {

#ifdef _WIN32
inline constexpr std::string_view shared_library_extension = ".dll";
inline constexpr char search_path_separator = ';';
inline constexpr const char* vulkan_loader_name = "vulkan-1.dll";
#elif defined(__APPLE__)
inline constexpr std::string_view shared_library_extension = ".dylib";
inline constexpr char search_path_separator = ':';
inline constexpr const char* vulkan_loader_name = "libvulkan.1.dylib";
#else
inline constexpr std::string_view shared_library_extension = ".so";
inline constexpr char search_path_separator = ':';
inline constexpr const char* vulkan_loader_name = "libvulkan.so.1";
#endif

// Neither a library nor what it needs is ever looked for in the working directory.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  // Fails with the system loader's reason, such as a missing dependency.
  explicit SharedLibrary(const Path& path);
  // From wherever the system keeps its libraries.
  static SharedLibrary of_system(const char* name);
  // Null if the library has no such symbol.
  void* symbol(const char* name) const;

 private:
  std::shared_ptr<void> handle_;
};

// The folder of the library or program that holds this code, with symbolic links resolved.
Path own_folder();

}  // namespace quern
