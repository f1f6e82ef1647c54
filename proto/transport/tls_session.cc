#include "proto/transport/tls_session.h"

#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "proto/transport/crypto.h"

namespace gpurun::transport {
namespace {

constexpr const char* kCipherName = "TLS_AES_128_GCM_SHA256";
constexpr std::array<uint8_t, 2> kCipherId = {0x13, 0x01};

// The clear-text handshake has already named the lease.
constexpr std::array<uint8_t, 5> kKeyIdentity = {'l', 'e', 'a', 's', 'e'};

}  // namespace

// What OpenSSL calls: for the pre-shared key, and in place of a socket.
struct TlsSession::Callbacks {
  static SSL_SESSION* NewKeyedSession(SSL* ssl) {
    const LeaseKey& key = static_cast<TlsSession*>(SSL_get_app_data(ssl))->key_;
    const auto* key_bytes = reinterpret_cast<const uint8_t*>(key.data());
    SSL_SESSION* session = SSL_SESSION_new();
    if (session != nullptr && SSL_SESSION_set1_master_key(session, key_bytes, key.size()) &&
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, kCipherId.data())) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION)) {
      return session;
    }
    SSL_SESSION_free(session);
    return nullptr;
  }

  static int OfferKey(SSL* ssl, const EVP_MD*, const uint8_t** identity, size_t* identity_size,
                      SSL_SESSION** session) {
    *identity = kKeyIdentity.data();
    *identity_size = kKeyIdentity.size();
    *session = NewKeyedSession(ssl);
    return *session != nullptr;
  }

  static int FindKey(SSL* ssl, const uint8_t*, size_t, SSL_SESSION** session) {
    *session = NewKeyedSession(ssl);
    return *session != nullptr;
  }

  static int Write(BIO* bio, const char* data, size_t size, size_t* written) {
    std::vector<std::byte>& output = static_cast<TlsSession*>(BIO_get_data(bio))->output_;
    const Bytes bytes = BytesAt(data, size);
    output.insert(output.end(), bytes.begin(), bytes.end());
    *written = size;
    return 1;
  }

  static int Read(BIO* bio, char* data, size_t size, size_t* read) {
    TlsSession& self = *static_cast<TlsSession*>(BIO_get_data(bio));
    BIO_clear_retry_flags(bio);
    *read = std::min(size, self.input_.size());
    if (self.input_.empty()) {
      self.starved_ = true;
      BIO_set_retry_read(bio);
      return 0;
    }
    std::memcpy(data, self.input_.data(), *read);
    self.input_ = self.input_.subspan(*read);
    return 1;
  }

  static long Control(BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH; }

  static BIO* NewBio(TlsSession* session) {
    static BIO_METHOD* const kMethod = [] {
      BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "gpurun");
      if (method != nullptr) {
        BIO_meth_set_write_ex(method, Write);
        BIO_meth_set_read_ex(method, Read);
        BIO_meth_set_ctrl(method, Control);
      }
      return method;
    }();
    BIO* bio = kMethod != nullptr ? BIO_new(kMethod) : nullptr;
    if (bio != nullptr) {
      BIO_set_data(bio, session);
      BIO_set_init(bio, 1);
    }
    return bio;
  }
};

Result<std::unique_ptr<TlsSession>> TlsSession::Create(TlsRole role, const LeaseKey& key,
                                                       uint64_t records_per_key) {
  StartOpenSsl();
  std::unique_ptr<TlsSession> session(new TlsSession(key, records_per_key));
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  SSL* ssl = session->ssl_ = context != nullptr ? SSL_new(context) : nullptr;
  SSL_CTX_free(context);
  if (ssl == nullptr || !SSL_set_min_proto_version(ssl, TLS1_3_VERSION) ||
      !SSL_set_ciphersuites(ssl, kCipherName) || !SSL_set_num_tickets(ssl, 0) ||
      !SSL_set_app_data(ssl, session.get())) {
    return OpenSslError("cannot set up TLS");
  }
  BIO* bio = Callbacks::NewBio(session.get());
  if (bio == nullptr) return OpenSslError("cannot set up TLS");
  SSL_set_bio(ssl, bio, bio);
  SSL_clear_options(ssl, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);

  if (role == TlsRole::kClient) {
    // No authority is trusted, so a server that offers a certificate instead of the key fails.
    SSL_set_verify(ssl, SSL_VERIFY_PEER, nullptr);
    SSL_set_psk_use_session_callback(ssl, Callbacks::OfferKey);
    SSL_set_connect_state(ssl);
  } else {
    SSL_set_psk_find_session_callback(ssl, Callbacks::FindKey);
    SSL_set_accept_state(ssl);
  }
  return session;
}

TlsSession::~TlsSession() { SSL_free(ssl_); }

void TlsSession::TakeOutput(std::vector<std::byte>& buffer) {
  buffer.clear();
  buffer.swap(output_);
}

Result<bool> TlsSession::ContinueHandshake() {
  starved_ = false;
  if (SSL_do_handshake(ssl_) == 1) return true;
  if (starved_) return false;
  return OpenSslError("the TLS handshake failed");
}

Result<> TlsSession::Seal(Bytes plaintext) {
  if (++records_sealed_ % records_per_key_ == 0 &&
      !SSL_key_update(ssl_, SSL_KEY_UPDATE_NOT_REQUESTED)) {
    return OpenSslError("cannot change the TLS key");
  }
  size_t written = 0;
  if (!SSL_write_ex(ssl_, plaintext.data(), plaintext.size(), &written)) {
    return OpenSslError("cannot encrypt");
  }
  return {};
}

Result<size_t> TlsSession::Open(MutableBytes buffer) {
  size_t size = 0;
  if (IsDrained()) return size;
  starved_ = false;
  if (SSL_read_ex(ssl_, buffer.data(), buffer.size(), &size) || starved_) return size;
  return OpenSslError("cannot decrypt what the peer sent");
}

bool TlsSession::CanOpen() {
  if (IsDrained()) return false;
  starved_ = false;
  std::byte first{};
  size_t size = 0;
  return SSL_peek_ex(ssl_, &first, 1, &size) || !starved_;
}

// A failed session is never drained, so that each later call reports the failure.
bool TlsSession::IsDrained() const {
  return input_.empty() && SSL_pending(ssl_) == 0 && !SSL_in_init(ssl_);
}

}  // namespace gpurun::transport
