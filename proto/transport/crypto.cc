#include "proto/transport/crypto.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <sys/random.h>

#include <memory>

namespace gpurun::transport {

void StartOpenSsl() {
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
}

Error OpenSslError(const std::string& what) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return {reason != nullptr ? what + ": " + reason : what};
}

Result<> FillRandom(MutableBytes buffer) {
  if (getentropy(buffer.data(), buffer.size()) != 0) return SystemError("cannot get random bytes");
  return {};
}

std::array<std::byte, 32> Sha256(std::span<const Bytes> parts) {
  StartOpenSsl();
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) != 1) throw std::bad_alloc();
  for (const Bytes part : parts) EVP_DigestUpdate(hash.get(), part.data(), part.size());
  std::array<std::byte, 32> digest{};
  EVP_DigestFinal_ex(hash.get(), reinterpret_cast<uint8_t*>(digest.data()), nullptr);
  return digest;
}

Result<Mac> Authenticate(const LeaseKey& key, Bytes message) {
  StartOpenSsl();
  Mac mac;
  if (HMAC(EVP_sha256(), key.data(), key.size(), reinterpret_cast<const uint8_t*>(message.data()),
           message.size(), reinterpret_cast<uint8_t*>(mac.data()), nullptr) == nullptr) {
    return OpenSslError("cannot compute an HMAC");
  }
  return mac;
}

bool SameMac(const Mac& a, const Mac& b) {
  return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace gpurun::transport
