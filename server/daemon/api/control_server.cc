#include "server/daemon/api/control_server.h"

#include <absl/strings/str_replace.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include "proto/control/control.grpc.pb.h"
#include "proto/control/protocol.h"
#include "server/daemon/api/messages.h"

namespace gpurun::daemon {
namespace {

using grpc::ServerContext;
using GrantStream = grpc::ServerWriter<v1::AcquireLeaseResponse>;

// So many heartbeats in a row may be late or lost before a lease ends.
constexpr int kHeartbeatsPerTimeout = 7;
constexpr absl::Duration kMaxHeartbeatInterval = absl::Seconds(1);
// gRPC's synchronous API cannot wake a call that is cancelled.
constexpr absl::Duration kCancellationCheckInterval = absl::Milliseconds(100);
constexpr absl::Duration kReleasePatience = absl::Seconds(3);
constexpr std::chrono::milliseconds kShutdownGrace(200);
constexpr int kMaxRequestBytes = 64 * 1024;
constexpr int kMinPingIntervalMs = 500;

std::string_view Metadata(const ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

// gRPC writes "ipv4:10.0.0.1:4321" or "ipv6:%5B::1%5D:4321".
std::string PeerHost(const ServerContext& context) {
  const std::string peer = absl::StrReplaceAll(context.peer(), {{"%5B", "["}, {"%5D", "]"}});
  const auto address = support::HostPort::Parse(peer.substr(peer.find(':') + 1));
  return address.ok() ? address->host : peer;
}

class ControlService final : public v1::Control::Service {
 public:
  explicit ControlService(ControlServer::Backend backend) : backend_(std::move(backend)) {}

  grpc::Status AcquireLease(ServerContext* context, const v1::AcquireLeaseRequest* message,
                            GrantStream* stream) override {
    return Handle(*context, [&](const store::TokenRecord& caller) -> absl::Status {
      ASSIGN_OR_RETURN(LeaseRequest request, ReadRequest(*message));
      request.tenant = caller.tenant;
      request.client = PeerHost(*context);
      ASSIGN_OR_RETURN(const auto application, backend_.leases.Apply(std::move(request)));
      absl::Status status = Follow(*application, *context, *stream);
      if (absl::IsCancelled(status)) backend_.leases.Withdraw(*application);
      return status;
    });
  }

  grpc::Status Heartbeat(ServerContext* context, const v1::HeartbeatRequest* request,
                         v1::HeartbeatResponse* response) override {
    return Handle(*context, [&](const store::TokenRecord&) -> absl::Status {
      ASSIGN_OR_RETURN(const auto end, backend_.leases.Heartbeat(request->lease_id()));
      if (end) *response->mutable_end() = EndMessage(*end);
      return absl::OkStatus();
    });
  }

  grpc::Status ReleaseLease(ServerContext* context, const v1::ReleaseLeaseRequest* request,
                            v1::ReleaseLeaseResponse*) override {
    return Handle(*context, [&](const store::TokenRecord&) {
      return backend_.leases.Release(request->lease_id(), kReleasePatience);
    });
  }

  grpc::Status ListGpus(ServerContext* context, const v1::ListGpusRequest*,
                        v1::ListGpusResponse* response) override {
    return Handle(*context, [&](const store::TokenRecord&) {
      const v1::ListLeasesResponse leases = AllLeases();
      for (const Gpu& gpu : backend_.gpus) {
        *response->add_gpus() = GpuMessage(gpu, backend_.server_name, leases);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status ListLeases(ServerContext* context, const v1::ListLeasesRequest*,
                          v1::ListLeasesResponse* response) override {
    return Handle(*context, [&](const store::TokenRecord&) {
      *response = AllLeases();
      return absl::OkStatus();
    });
  }

 private:
  // Every call goes through here.
  grpc::Status Handle(const ServerContext& context,
                      const std::function<absl::Status(const store::TokenRecord& caller)>& call) {
    const auto caller = Identify(context);
    const absl::Status status = caller.ok() ? call(*caller) : caller.status();
    const std::string message(status.message());
    if (!caller.ok()) spdlog::warn("refused a call from {}: {}", PeerHost(context), message);
    return {static_cast<grpc::StatusCode>(status.code()), message};
  }

  absl::StatusOr<store::TokenRecord> Identify(const ServerContext& context) {
    RETURN_IF_ERROR(CheckProtocol(Metadata(context, control::kProtocolHeader)));
    const std::string_view header = Metadata(context, control::kTokenHeader);
    return backend_.authenticator.Authenticate(header.starts_with(control::kTokenPrefix)
                                                   ? header.substr(control::kTokenPrefix.size())
                                                   : "");
  }

  // Tells the client of each step, up to the grant. Cancelled if the client has gone.
  absl::Status Follow(const LeaseManager::Application& application, const ServerContext& context,
                      GrantStream& stream) {
    uint32_t position = 0;
    while (!context.IsCancelled()) {
      ASSIGN_OR_RETURN(const LeaseManager::Progress progress,
                       backend_.leases.Await(application, position, kCancellationCheckInterval));
      v1::AcquireLeaseResponse response;
      if (progress.grant) {
        *response.mutable_grant() = GrantMessage(*progress.grant);
        return stream.Write(response) ? absl::OkStatus() : absl::CancelledError();
      }
      if (progress.position == position) continue;
      position = progress.position;
      response.mutable_queued()->set_position(position);
      if (!stream.Write(response)) break;
    }
    return absl::CancelledError();
  }

  v1::Grant GrantMessage(const Grant& grant) {
    v1::Grant message;
    *message.mutable_lease() = Describe({grant.lease});
    v1::Endpoint& endpoint = *message.add_endpoints();
    endpoint.set_host(backend_.data_address.host);
    endpoint.set_port(backend_.data_address.port);
    endpoint.set_lease_id(grant.lease.id);
    endpoint.set_key(grant.key.data(), grant.key.size());
    const absl::Duration timeout = backend_.leases.heartbeat_timeout();
    const absl::Duration interval =
        std::min(timeout / kHeartbeatsPerTimeout, kMaxHeartbeatInterval);
    message.set_heartbeat_interval_ms(absl::ToInt64Milliseconds(interval));
    message.set_heartbeat_timeout_ms(absl::ToInt64Milliseconds(timeout));
    return message;
  }

  v1::Lease Describe(const LeaseManager::Listing& listing) {
    return LeaseMessage(listing, backend_.workers.UsageOf(listing.lease), backend_.server_name,
                        backend_.gpus);
  }

  v1::ListLeasesResponse AllLeases() {
    v1::ListLeasesResponse response;
    for (const auto& listing : backend_.leases.List()) *response.add_leases() = Describe(listing);
    return response;
  }

  const ControlServer::Backend backend_;
};

class GrpcControlServer final : public ControlServer {
 public:
  explicit GrpcControlServer(Backend backend) : service_(std::move(backend)) {}

  ~GrpcControlServer() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen(const support::HostPort& address, const TlsIdentity& identity) {
    grpc::SslServerCredentialsOptions tls;
    tls.pem_key_cert_pairs.push_back({identity.key_pem, identity.chain_pem});
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address.ToString(), grpc::SslServerCredentials(tls), &port_);
    // With SO_REUSEPORT a second daemon would silently take half of the connections.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kMinPingIntervalMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (!server_) return absl::UnavailableError("cannot listen on " + address.ToString());
    return absl::OkStatus();
  }

  uint16_t port() const override { return port_; }

 private:
  ControlService service_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ControlServer>> ControlServer::Start(
    const support::HostPort& address, const TlsIdentity& identity, Backend backend) {
  auto server = std::make_unique<GrpcControlServer>(std::move(backend));
  RETURN_IF_ERROR(server->Listen(address, identity));
  return server;
}

}  // namespace gpurun::daemon
