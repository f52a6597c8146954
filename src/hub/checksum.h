#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "hub/documents.h"

namespace quern {

// The hash by which the hub names a file, computed as the content arrives.
class Checksum {
 public:
  explicit Checksum(const RemoteFile& file);

  void add(std::string_view bytes);
  std::string finish();  // lower-case hexadecimal

 private:
  struct State;  // of the system's library

  void begin(const RemoteFile& file) {
    if (!file.is_lfs) add(fmt::format("blob {}{}", file.size, '\0'));
  }

  std::shared_ptr<State> state_;
};

}  // namespace quern
