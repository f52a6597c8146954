#include "base/shared_library.h"

#include <dlfcn.h>

#include <fstream>
#include <sstream>

#include "base/error.h"

namespace quern {
namespace {

std::shared_ptr<void> open_library(const char* name) {
  void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(Code::device, "{}", dlerror());
  return {handle, dlclose};
}

}  // namespace

SharedLibrary::SharedLibrary(const Path& path) : handle_(open_library(absolute(path).c_str())) {}

SharedLibrary SharedLibrary::of_system(const char* name) {
#ifdef __APPLE__
  // Given a bare name, this loader would try the working directory, and not Homebrew's.
  for (const Path& folder : {own_folder(), Path("/opt/homebrew/lib")}) {
    if (size_on_disk(folder / name)) return SharedLibrary(folder / name);
  }
  return SharedLibrary(Path("/usr/local/lib") / name);
#else
  SharedLibrary library;
  library.handle_ = open_library(name);
  return library;
#endif
}

void* SharedLibrary::symbol(const char* name) const { return dlsym(handle_.get(), name); }

Path own_folder() {
  const auto* self = reinterpret_cast<const void*>(&own_folder);
  Dl_info info = {};
  if (dladdr(self, &info) == 0) fail(Code::internal, "the system cannot say where the quern library lies");
  const Path loaded_as = info.dli_fname;
  if (loaded_as.is_absolute()) return canonical(loaded_as).parent_path();

  // A relative name belongs to the working directory at load time, so ask Linux for the real one.
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0;
    std::istringstream(line) >> std::hex >> start;
    const size_t name = line.find('/');
    if (start == reinterpret_cast<uintptr_t>(info.dli_fbase) && name != std::string::npos) {
      return Path(line.substr(name)).parent_path();
    }
  }
  return canonical(loaded_as).parent_path();
}

}  // namespace quern
