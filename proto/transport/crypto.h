// The cryptography that the handshake and the image cache need, and OpenSSL's start-up.
#pragma once

#include <array>

#include "proto/base/bytes.h"
#include "proto/base/result.h"
#include "proto/transport/ticket.h"

namespace gpurun::transport {

using Mac = std::array<std::byte, 32>;

// Call before any other use of OpenSSL. It then reads no configuration file and leaves nothing to
// be done at exit, when other threads may still be sending.
void StartOpenSsl();

// "<what>: <the reason that OpenSSL recorded on this thread>".
Error OpenSslError(const std::string& what);

Result<> FillRandom(MutableBytes buffer);

// Of the parts, joined. Throws std::bad_alloc, which is the only way it can fail.
std::array<std::byte, 32> Sha256(std::span<const Bytes> parts);

// HMAC-SHA-256.
Result<Mac> Authenticate(const LeaseKey& key, Bytes message);

// Takes the same time wherever they differ.
bool SameMac(const Mac& a, const Mac& b);

}  // namespace gpurun::transport
