#include "backends/remote/protocol.h"

#include <openssl/evp.h>

#include "base/error.h"

namespace quern::remote {

std::string sha256(std::string_view bytes) {
  std::string digest(32, '\0');
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                 EVP_sha256(), nullptr) != 1)
    fail(Code::internal, "OpenSSL cannot compute a checksum: check its configuration");
  return digest;
}

}  // namespace quern::remote
