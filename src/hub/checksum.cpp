#include "hub/checksum.h"

#include <array>

namespace quern {
namespace {

void require(bool succeeded) {
  if (!succeeded) fail(Code::internal, "OpenSSL cannot compute a checksum: check its configuration");
}

}  // namespace

Checksum::Checksum(const RemoteFile& file) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ &&
          EVP_DigestInit_ex(context_.get(), file.is_lfs ? EVP_sha256() : EVP_sha1(), nullptr) == 1);
  if (!file.is_lfs) add(fmt::format("blob {}{}", file.size, '\0'));
}

void Checksum::add(std::string_view bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Checksum::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

}  // namespace quern
