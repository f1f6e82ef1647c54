// Both ends of a data connection, in one process.
#pragma once

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <string>

#include "proto/transport/connect.h"

namespace gpurun::transport {

inline constexpr LeaseKey kKey = {std::byte{1}, std::byte{2}, std::byte{3}};
inline constexpr SessionId kSession = {std::byte{7}};

inline std::optional<LeaseKey> FindKey(const std::string& lease_id) {
  return lease_id == "lease-1" ? std::optional(kKey) : std::nullopt;
}

template <typename T>
std::string ErrorOf(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

// Listens on a free loopback port.
class Listener {
 public:
  explicit Listener(int family = AF_INET) : socket_(socket(family, SOCK_STREAM, 0)) {
    sockaddr_in ipv4{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    const bool is_ipv4 = family == AF_INET;
    auto* address =
        is_ipv4 ? reinterpret_cast<sockaddr*>(&ipv4) : reinterpret_cast<sockaddr*>(&ipv6);
    socklen_t size = is_ipv4 ? sizeof(ipv4) : sizeof(ipv6);
    if (bind(socket_.get(), address, size) != 0 || listen(socket_.get(), 1) != 0) return;
    getsockname(socket_.get(), address, &size);
    endpoint_ = {is_ipv4 ? "127.0.0.1" : "::1", ntohs(is_ipv4 ? ipv4.sin_port : ipv6.sin6_port),
                 "lease-1", kKey};
  }

  bool listening() const { return endpoint_.port != 0; }
  const Endpoint& endpoint() const { return endpoint_; }
  UniqueFd Next() { return UniqueFd(accept(socket_.get(), nullptr, nullptr)); }

 private:
  UniqueFd socket_;
  Endpoint endpoint_;
};

}  // namespace gpurun::transport
