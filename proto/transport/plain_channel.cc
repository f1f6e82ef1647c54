#include "proto/transport/plain_channel.h"

#include "proto/transport/socket.h"

namespace gpurun::transport {
namespace {

class PlainChannel final : public Channel {
 public:
  explicit PlainChannel(UniqueFd socket) : socket_(std::move(socket)) {}

  Result<> Send(std::span<const Bytes> parts) override { return socket_.Send(parts); }
  Result<size_t> Receive(MutableBytes buffer) override { return socket_.Receive(buffer); }
  bool WaitReadable(std::chrono::microseconds timeout) override {
    return socket_.WaitReadable(timeout);
  }
  void Shutdown() override { socket_.Shutdown(); }
  void AbandonAfterFork() override { socket_.AbandonAfterFork(); }
  std::string_view name() const override { return "tcp"; }

 private:
  Socket socket_;
};

}  // namespace

std::unique_ptr<Channel> OpenPlainChannel(UniqueFd socket) {
  return std::make_unique<PlainChannel>(std::move(socket));
}

}  // namespace gpurun::transport
