#include "client_cli/control/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>

#include "proto/transport/socket.h"

namespace gpurun::cli {
namespace {

bool IsIpv6Address(const std::string& host) {
  in6_addr address;
  return inet_pton(AF_INET6, host.substr(0, host.find('%')).c_str(), &address) == 1;
}

}  // namespace

std::string Address::ToString() const { return transport::FormatAddress(host, port); }

Result<Address> ParseAddress(const std::string& text) {
  if (IsIpv6Address(text)) return Address{text};

  const size_t colon = text.ends_with(']') ? std::string::npos : text.rfind(':');
  Address address{text.substr(0, colon)};
  const bool in_brackets = address.host.starts_with('[') && address.host.ends_with(']');
  if (in_brackets) address.host = address.host.substr(1, address.host.size() - 2);
  if (in_brackets ? !IsIpv6Address(address.host) : !transport::IsHostName(address.host)) {
    return Error{"'" + text + "' is not an address; write it like gpu1:56001 or [fd00::1]:56001"};
  }
  if (colon == std::string::npos) return address;

  uint32_t port = 0;
  if (!absl::SimpleAtoi(text.substr(colon + 1), &port) || port == 0 || port > UINT16_MAX) {
    return Error{"the port in '" + text + "' is not a number from 1 to 65535"};
  }
  address.port = port;
  return address;
}

Result<std::vector<Address>> ParseAddresses(const std::string& text) {
  std::vector<Address> addresses;
  for (absl::string_view part : absl::StrSplit(text, ',')) {
    const Result<Address> address = ParseAddress(std::string(absl::StripAsciiWhitespace(part)));
    if (!address) return address.error();
    addresses.push_back(*address);
  }
  return addresses;
}

}  // namespace gpurun::cli
