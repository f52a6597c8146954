// What most C++ tests need.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/shared_library.h"

namespace quern {

// The message of the Error that `action` throws, which must have this code.
template <class Action>
std::string failure_of(Code code, Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

inline Path plugins() { return own_folder().parent_path() / "lib/quern"; }
inline Path test_plugins() { return own_folder() / "plugins"; }

// A new folder with an awkward name, removed with everything in it.
class TemporaryFolder {
 public:
  TemporaryFolder()
      : path_(std::filesystem::temp_directory_path() /
              path_from_utf8(fmt::format("quern тест 試験 {:08x}", std::random_device()()))) {
    create_directory(path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }

  Path write(std::string_view name, std::string_view content) const {
    Path target = path_ / path_from_utf8(name);
    create_directories(target.parent_path());
    AtomicFile file(target);
    file.write(content);
    file.commit();
    return target;
  }

 private:
  Path path_;
};

}  // namespace quern
