// A whole daemon, through its control API on the loopback interface.

#include <grpcpp/create_channel.h>
#include <yaml-cpp/yaml.h>

#include "proto/control/control.grpc.pb.h"
#include "proto/control/protocol.h"
#include "server/daemon/daemon.h"
#include "tests/unit/daemon/fixtures.h"

namespace gpurun::daemon {
namespace {

namespace fs = std::filesystem;

class ControlTest : public testing::Test {
 protected:
  ControlTest() { Restart("127.0.0.1"); }

  void Restart(const std::string& host) {
    daemon_.reset();
    daemon_ = Daemon::Start({.listen = {host, 0}}, *state_, {.gpus = {MakeGpu(0)}}).value();
    const YAML::Node config = YAML::LoadFile(state_->admin_config());
    // The token and the CA are those of the first start.
    if (token_.empty()) token_ = config["token"].as<std::string>();
    if (ca_.empty()) ca_ = config["ca"].as<std::string>();
    EXPECT_EQ(config["token"].as<std::string>(), token_);
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    stub_ = v1::Control::NewStub(grpc::CreateCustomChannel(config["servers"][0].as<std::string>(),
                                                           grpc::SslCredentials({ca_}), arguments));
  }

  grpc::ClientContext* NewCall() {
    grpc::ClientContext& context = calls_.emplace_back();
    context.AddMetadata(control::kTokenHeader, std::string(control::kTokenPrefix) + token_);
    context.AddMetadata(control::kProtocolHeader, protocol_);
    return &context;
  }

  grpc::StatusCode Acquire(const v1::AcquireLeaseRequest& request) {
    const auto stream = stub_->AcquireLease(NewCall(), request);
    while (stream->Read(&acquired_)) continue;
    return stream->Finish().error_code();
  }

  std::vector<grpc::StatusCode> CallEverything() {
    v1::HeartbeatResponse heartbeat;
    v1::ReleaseLeaseResponse released;
    v1::ListGpusResponse gpus;
    v1::ListLeasesResponse leases;
    return {Acquire(Share(1)), stub_->Heartbeat(NewCall(), {}, &heartbeat).error_code(),
            stub_->ReleaseLease(NewCall(), {}, &released).error_code(),
            stub_->ListGpus(NewCall(), {}, &gpus).error_code(),
            stub_->ListLeases(NewCall(), {}, &leases).error_code()};
  }

  static v1::AcquireLeaseRequest Share(double share) {
    v1::AcquireLeaseRequest request;
    request.set_num_gpus(1);
    request.set_share(share);
    return request;
  }

  TempDir folder_;
  std::unique_ptr<StateDir> state_ = StateDir::Open(folder_ / "state", false).value();
  std::unique_ptr<Daemon> daemon_;
  std::string token_;
  std::string ca_;
  std::string protocol_ = control::ProtocolRange();
  std::unique_ptr<v1::Control::Stub> stub_;
  std::list<grpc::ClientContext> calls_;
  v1::AcquireLeaseResponse acquired_;
};

TEST_F(ControlTest, EveryCallChecksTheTokenAndTheVersion) {
  const int calls = v1::Lease::descriptor()->file()->service(0)->method_count();
  token_ += "x";
  EXPECT_EQ(CallEverything(), std::vector(calls, grpc::UNAUTHENTICATED));
  protocol_ = "99-99";
  EXPECT_EQ(CallEverything(), std::vector(calls, grpc::FAILED_PRECONDITION));
}

TEST_F(ControlTest, AnOldConfigurationWorksAtANewAddress) {
  Restart("127.0.0.2");
  EXPECT_EQ(Acquire(Share(1)), grpc::OK);
}

TEST_F(ControlTest, NoOtherUserCanReadTheState) {
  for (const auto& entry : fs::directory_iterator(folder_ / "state")) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
  }
}

TEST_F(ControlTest, ListingsAddUpTheLeases) {
  for (int i = 0; i < 10; ++i) ASSERT_EQ(Acquire(Share(0.1)), grpc::OK);
  v1::ListGpusResponse gpus;
  ASSERT_TRUE(stub_->ListGpus(NewCall(), {}, &gpus).ok());
  EXPECT_EQ(gpus.gpus(0).share_leased(), 1.0);
  EXPECT_EQ(gpus.gpus(0).leases(), 10);
  v1::ListLeasesResponse leases;
  ASSERT_TRUE(stub_->ListLeases(NewCall(), {}, &leases).ok());
  EXPECT_EQ(leases.leases(9).id(), acquired_.grant().lease().id());
  EXPECT_EQ(leases.leases(9).client(), "127.0.0.1");
}

TEST_F(ControlTest, StreamsThePlaceInLineAndThenTheGrant) {
  ASSERT_EQ(Acquire(Share(1)), grpc::OK);
  v1::AcquireLeaseResponse event;
  grpc::ClientContext* leaver = NewCall();
  const auto first = stub_->AcquireLease(leaver, Share(1));
  ASSERT_TRUE(first->Read(&event));
  const auto second = stub_->AcquireLease(NewCall(), Share(1));
  ASSERT_TRUE(second->Read(&event));
  EXPECT_EQ(event.queued().position(), 2);
  leaver->TryCancel();
  ASSERT_TRUE(second->Read(&event));
  EXPECT_EQ(event.queued().position(), 1);

  v1::ReleaseLeaseRequest release;
  release.set_lease_id(acquired_.grant().lease().id());
  v1::ReleaseLeaseResponse released;
  ASSERT_TRUE(stub_->ReleaseLease(NewCall(), release, &released).ok());
  ASSERT_TRUE(second->Read(&event));
  EXPECT_EQ(event.grant().endpoints(0).key().size(), sizeof(transport::LeaseKey));
  EXPECT_TRUE(second->Finish().ok());
}

TEST_F(ControlTest, TheCodeTellsWhetherARetryMayWork) {
  EXPECT_EQ(Acquire(Share(1.5)), grpc::INVALID_ARGUMENT);
  v1::AcquireLeaseRequest request = Share(1);
  request.set_name("\x1b[2J");
  EXPECT_EQ(Acquire(request), grpc::INVALID_ARGUMENT);
  request = Share(1);
  request.set_num_gpus(2);
  EXPECT_EQ(Acquire(request), grpc::OUT_OF_RANGE);
  request = Share(1);
  request.set_queue_timeout_ms(0);
  EXPECT_EQ(Acquire(request), grpc::OK);
  EXPECT_EQ(Acquire(request), grpc::RESOURCE_EXHAUSTED);
}

}  // namespace
}  // namespace gpurun::daemon
