// TLS 1.3 keyed by a lease's key, between memory buffers. It does no I/O and takes no lock.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <vector>

#include "proto/base/bytes.h"
#include "proto/base/result.h"
#include "proto/transport/ticket.h"

namespace gpurun::transport {

enum class TlsRole : uint8_t { kClient, kServer };

class TlsSession {
 public:
  // The most plaintext in one record.
  static constexpr size_t kRecordBytes = size_t{16} << 10;

  // Well inside the 2^24.5 records that RFC 8446, section 5.5, allows one AES-GCM key. A long
  // training run sends more than that, and OpenSSL does not change keys by itself.
  static constexpr uint64_t kRecordsPerKey = uint64_t{1} << 22;

  static Result<std::unique_ptr<TlsSession>> Create(TlsRole role, const LeaseKey& key,
                                                    uint64_t records_per_key = kRecordsPerKey);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // Lends ciphertext from the peer. It must stay valid until the session has asked for more.
  void Feed(Bytes ciphertext) { input_ = ciphertext; }

  // Replaces `buffer` with the ciphertext that is due to the peer, and reuses its storage.
  void TakeOutput(std::vector<std::byte>& buffer);

  // True when the handshake is complete, false if it needs more ciphertext.
  Result<bool> ContinueHandshake();

  // Encrypts one record, of 1 to kRecordBytes bytes.
  Result<> Seal(Bytes plaintext);

  // Decrypts up to one record. Zero if it needs more ciphertext.
  Result<size_t> Open(MutableBytes buffer);

  // Whether Open would give bytes or an error. If not, it needs more ciphertext.
  bool CanOpen();

 private:
  struct Callbacks;

  TlsSession(const LeaseKey& key, uint64_t records_per_key)
      : key_(key), records_per_key_(records_per_key) {}

  bool IsDrained() const;

  LeaseKey key_;
  uint64_t records_per_key_;
  uint64_t records_sealed_ = 0;
  SSL* ssl_ = nullptr;
  Bytes input_;
  std::vector<std::byte> output_;
  bool starved_ = false;  // OpenSSL's last call stopped for want of ciphertext.
};

}  // namespace gpurun::transport
