#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/base/result.h"

namespace gpurun::cli {

// A server's control port.
struct Address {
  std::string host;  // An IPv6 address has no brackets here.
  uint16_t port = 56001;

  std::string ToString() const;
  bool operator==(const Address&) const = default;
};

// "HOST:PORT", "[IPV6]:PORT", or either without the port.
Result<Address> ParseAddress(const std::string& text);

// One or more, separated by commas.
Result<std::vector<Address>> ParseAddresses(const std::string& text);

}  // namespace gpurun::cli
