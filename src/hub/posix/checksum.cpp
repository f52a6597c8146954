#include "hub/checksum.h"

#include <openssl/evp.h>

#include <array>

namespace quern {
namespace {

void require(bool succeeded) {
  if (!succeeded) fail(Code::internal, "OpenSSL cannot compute a checksum: check its configuration");
}

}  // namespace

struct Checksum::State {
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

Checksum::Checksum(const RemoteFile& file) : state_(std::make_shared<State>()) {
  EVP_MD_CTX* context = state_->context.get();
  require(context != nullptr &&
          EVP_DigestInit_ex(context, file.is_lfs ? EVP_sha256() : EVP_sha1(), nullptr) == 1);
  begin(file);
}

void Checksum::add(std::string_view bytes) {
  require(EVP_DigestUpdate(state_->context.get(), bytes.data(), bytes.size()) == 1);
}

std::string Checksum::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(state_->context.get(), digest.data(), &size) == 1);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

}  // namespace quern
