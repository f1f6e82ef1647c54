#include "proto/transport/socket.h"

#include <linux/filter.h>

#include <future>
#include <vector>

#include "tests/unit/transport/loopback.h"

namespace gpurun::transport {
namespace {

using namespace std::chrono_literals;

class SocketTest : public testing::Test {
 protected:
  // The peer's kernel stops seeing packets, as if its cable were pulled.
  void UnplugPeer() {
    sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    const sock_fprog program{1, &drop};
    ASSERT_EQ(setsockopt(peer_.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)), 0);
  }

  Result<> Send(Bytes bytes) { return socket_.Send({&bytes, 1}); }

  Listener listener_;
  Socket socket_{std::move(*ConnectTcp("127.0.0.1", listener_.endpoint().port, Clock::now() + 60s)),
                 /*silence_limit=*/200ms};
  UniqueFd peer_ = listener_.Next();
  std::vector<std::byte> large_ = std::vector<std::byte>(size_t{32} << 20);
};

TEST_F(SocketTest, WaitingForAReplyFromAnUnpluggedPeerFails) {
  UnplugPeer();
  ASSERT_TRUE(Send(BytesOf(1)));
  EXPECT_EQ(ErrorOf(socket_.Receive(large_)), "the peer's host stopped answering");
}

TEST_F(SocketTest, SendingToAnUnpluggedPeerFails) {
  UnplugPeer();
  EXPECT_EQ(ErrorOf(Send(large_)), "the peer's host stopped answering");
}

TEST_F(SocketTest, APeerThatOnlyDoesNotReadIsWaitedFor) {
  auto sent = std::async(std::launch::async, [&] { return Send(large_); });
  EXPECT_EQ(sent.wait_for(3500ms), std::future_status::timeout);
  std::vector<std::byte> received(large_.size());
  EXPECT_TRUE(ReadExactly(peer_.get(), received, Clock::now() + 60s));
  EXPECT_TRUE(sent.get());
}

}  // namespace
}  // namespace gpurun::transport
