#include "hub/checksum.h"

#include <vector>

#include "base/windows/win32.h"

// After windows.h, which it needs.
#include <bcrypt.h>

namespace quern {
namespace {

void require(NTSTATUS status) {
  if (status < 0)
    fail(Code::internal, "Windows cannot compute a checksum: status {:#x}", static_cast<ULONG>(status));
}

}  // namespace

struct Checksum::State {
  BCRYPT_ALG_HANDLE algorithm = nullptr;
  BCRYPT_HASH_HANDLE hash = nullptr;
  size_t digest_bytes = 0;

  ~State() {
    if (hash != nullptr) BCryptDestroyHash(hash);
    if (algorithm != nullptr) BCryptCloseAlgorithmProvider(algorithm, 0);
  }
};

Checksum::Checksum(const RemoteFile& file) : state_(std::make_shared<State>()) {
  const wchar_t* name = file.is_lfs ? BCRYPT_SHA256_ALGORITHM : BCRYPT_SHA1_ALGORITHM;
  state_->digest_bytes = file.is_lfs ? 32 : 20;
  require(BCryptOpenAlgorithmProvider(&state_->algorithm, name, nullptr, 0));
  require(BCryptCreateHash(state_->algorithm, &state_->hash, nullptr, 0, nullptr, 0, 0));
  begin(file);
}

void Checksum::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, size_t{1} << 30);
    require(BCryptHashData(state_->hash, reinterpret_cast<UCHAR*>(const_cast<char*>(part.data())),
                           part.size(), 0));
    bytes.remove_prefix(part.size());
  }
}

std::string Checksum::finish() {
  std::vector<UCHAR> digest(state_->digest_bytes);
  require(BCryptFinishHash(state_->hash, digest.data(), digest.size(), 0));
  std::string hex;
  for (const UCHAR byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace quern
