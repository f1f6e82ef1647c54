// MD2 (RFC 1319), which the runtime's handshake prescribes. It protects nothing here, and OpenSSL
// no longer ships it.
#pragma once

#include <array>
#include <cstdint>

#include "proto/base/bytes.h"

namespace gpurun::abi {

using Md2Block = std::array<uint8_t, 16>;

Md2Block Md2(Bytes message);
Md2Block HmacMd2(const Md2Block& key, Bytes message);

}  // namespace gpurun::abi
