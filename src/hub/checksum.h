#pragma once

#include <openssl/evp.h>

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
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

}  // namespace quern
