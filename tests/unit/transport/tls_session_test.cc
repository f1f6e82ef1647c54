#include "proto/transport/tls_session.h"

#include "tests/unit/transport/loopback.h"

namespace gpurun::transport {
namespace {

class TlsSessionTest : public testing::Test {
 protected:
  Result<bool> Connect(const LeaseKey& server_key, uint64_t records_per_key = 1000) {
    client_ = std::move(*TlsSession::Create(TlsRole::kClient, kKey, records_per_key));
    server_ = std::move(*TlsSession::Create(TlsRole::kServer, server_key, records_per_key));
    EXPECT_FALSE(*client_->ContinueHandshake());
    Pass(*client_, *server_);
    if (Result<bool> step = server_->ContinueHandshake(); !step) return step;
    Pass(*server_, *client_);
    EXPECT_TRUE(*client_->ContinueHandshake());
    Pass(*client_, *server_);
    return server_->ContinueHandshake();
  }

  void Pass(TlsSession& from, TlsSession& to) {
    from.TakeOutput(wire_);
    to.Feed(wire_);
  }

  std::unique_ptr<TlsSession> client_;
  std::unique_ptr<TlsSession> server_;
  std::vector<std::byte> wire_;
};

TEST_F(TlsSessionTest, NeedsTheSameKeyOnBothSides) {
  EXPECT_TRUE(ErrorOf(Connect(LeaseKey{})).starts_with("the TLS handshake failed"));
}

TEST_F(TlsSessionTest, HidesThePlaintext) {
  ASSERT_TRUE(Connect(kKey));
  const Bytes secret = BytesOf("the weights of the model");
  ASSERT_TRUE(client_->Seal(secret));
  Pass(*client_, *server_);
  EXPECT_GT(wire_.size(), secret.size());
  EXPECT_EQ(ToHex(wire_).find(ToHex(secret)), std::string::npos);
}

TEST_F(TlsSessionTest, PartOfARecordCannotBeOpened) {
  ASSERT_TRUE(Connect(kKey));
  ASSERT_TRUE(client_->Seal(BytesOf(42)));
  client_->TakeOutput(wire_);
  for (const std::byte& byte : wire_) {
    EXPECT_FALSE(server_->CanOpen());
    server_->Feed({&byte, 1});
  }
  EXPECT_TRUE(server_->CanOpen());
  int value = 0;
  EXPECT_EQ(*server_->Open(MutableBytesOf(value)), sizeof(value));
  EXPECT_EQ(value, 42);
}

TEST_F(TlsSessionTest, AChangedRecordIsALastingError) {
  ASSERT_TRUE(Connect(kKey));
  ASSERT_TRUE(client_->Seal(BytesOf(42)));
  Pass(*client_, *server_);
  wire_.back() ^= std::byte{1};
  int value = 0;
  EXPECT_FALSE(server_->Open(MutableBytesOf(value)));
  EXPECT_TRUE(server_->CanOpen());
  EXPECT_FALSE(server_->Open(MutableBytesOf(value)));
}

TEST_F(TlsSessionTest, ChangesKeysWhileARecordIsHalfRead) {
  ASSERT_TRUE(Connect(kKey, /*records_per_key=*/2));
  std::vector<size_t> sizes;
  for (int round = 0; round < 6; ++round) {
    int value = -1;
    std::vector<std::byte> request;
    ASSERT_TRUE(client_->Seal(BytesOf(round)));
    client_->TakeOutput(request);
    sizes.push_back(request.size());
    server_->Feed(Bytes(request).first(9));
    EXPECT_EQ(*server_->Open(MutableBytesOf(value)), 0);

    ASSERT_TRUE(server_->Seal(BytesOf(round + 100)));
    Pass(*server_, *client_);
    ASSERT_TRUE(client_->Open(MutableBytesOf(value)));
    EXPECT_EQ(value, round + 100);

    server_->Feed(Bytes(request).subspan(9));
    ASSERT_TRUE(server_->Open(MutableBytesOf(value)));
    EXPECT_EQ(value, round);
  }
  EXPECT_GT(sizes[1], sizes[0]) << "every second record should follow a KeyUpdate";
}

}  // namespace
}  // namespace gpurun::transport
