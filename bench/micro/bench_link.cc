// bench-link: what plain blocking TCP between two processes costs on loopback. This is the
// yardstick for bench-cuda's remote figures.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstring>
#include <system_error>
#include <vector>

#include "bench/micro/measure.h"
#include "proto/base/bytes.h"
#include "proto/base/unique_fd.h"

namespace gpurun::bench {
namespace {

constexpr int kRoundTripsPerBatch = 2000;
constexpr size_t kBulkBytes = size_t{64} << 20;

// Goes to the peer, followed by `bulk_bytes` bytes, and comes back.
struct Message {
  uint64_t bulk_bytes = 0;
  std::byte filler[56] = {};
};
static_assert(sizeof(Message) == 64);

template <typename T>
T Require(T result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void Send(const UniqueFd& socket, Bytes bytes) {
  while (!bytes.empty()) {
    bytes = bytes.subspan(
        Require(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send"));
  }
}

// Returns false if the connection ends first.
bool Receive(const UniqueFd& socket, MutableBytes bytes) {
  while (!bytes.empty()) {
    const ssize_t size = Require(recv(socket.get(), bytes.data(), bytes.size(), 0), "recv");
    if (size == 0) return false;
    bytes = bytes.subspan(size);
  }
  return true;
}

std::pair<UniqueFd, UniqueFd> ConnectedPair() {
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const UniqueFd listener(Require(socket(AF_INET, SOCK_STREAM, 0), "socket"));
  Require(bind(listener.get(), generic, size), "bind");
  Require(listen(listener.get(), 1), "listen");
  Require(getsockname(listener.get(), generic, &size), "getsockname");

  UniqueFd near(Require(socket(AF_INET, SOCK_STREAM, 0), "socket"));
  Require(connect(near.get(), generic, size), "connect");
  UniqueFd far(Require(accept(listener.get(), nullptr, nullptr), "accept"));
  for (int end : {near.get(), far.get()}) {
    const int on = 1;
    Require(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "setsockopt");
  }
  return {std::move(near), std::move(far)};
}

void Echo(const UniqueFd& socket) {
  std::vector<std::byte> bulk;
  Message message;
  while (Receive(socket, MutableBytesOf(message))) {
    bulk.resize(message.bulk_bytes);
    if (!Receive(socket, bulk)) return;
    Send(socket, BytesOf(message));
  }
}

void Exchange(const UniqueFd& socket, Bytes bulk) {
  Message message = {.bulk_bytes = bulk.size()};
  Send(socket, BytesOf(message));
  Send(socket, bulk);
  if (!Receive(socket, MutableBytesOf(message))) throw std::runtime_error("the peer went away");
}

void Measure(Report& report) {
  auto ends = ConnectedPair();
  UniqueFd& socket = ends.first;
  const pid_t peer = Require(fork(), "fork");
  if (peer == 0) {
    socket.Reset();
    Echo(ends.second);
    _exit(0);
  }
  ends.second.Reset();

  report.AddLatency("round_trip_us", kRoundTripsPerBatch, [&] {
    for (int i = 0; i < kRoundTripsPerBatch; ++i) Exchange(socket, {});
  });
  const std::vector<std::byte> bulk(kBulkBytes, std::byte{1});
  report.AddRate("bulk_gbps", kBulkBytes, [&] { Exchange(socket, bulk); });
  socket.Reset();
  waitpid(peer, nullptr, 0);
}

}  // namespace
}  // namespace gpurun::bench

int main(int argc, char** argv) { return gpurun::bench::Main(argc, argv, gpurun::bench::Measure); }
