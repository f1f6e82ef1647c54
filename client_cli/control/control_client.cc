#include "client_cli/control/control_client.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <grpc/support/log.h>
#include <grpcpp/grpcpp.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <thread>

#include "client_cli/common/values.h"
#include "proto/base/unique_fd.h"
#include "proto/control/control.grpc.pb.h"
#include "proto/control/protocol.h"

namespace gpurun::cli {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr milliseconds kConnectTimeout = 5s;
constexpr milliseconds kCallTimeout = 8s;
constexpr milliseconds kReconnectDelay = 200ms;
constexpr milliseconds kQueueCheckInterval = 2s;

std::shared_ptr<grpc::Channel> OpenChannel(const Config& config, const Address& address) {
  grpc::ChannelArguments arguments;
  // A proxy that is meant for the web could not carry the data connection anyway.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Despite its name, this limits an attempt to connect.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeout.count());
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kReconnectDelay.count());
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kReconnectDelay.count());
  if (!config.server_name.empty()) arguments.SetSslTargetNameOverride(config.server_name);
  return grpc::CreateCustomChannel("dns:///" + address.ToString(),
                                   grpc::SslCredentials({.pem_root_certs = config.ca}), arguments);
}

// gRPC's own messages are a chain of causes, of which the last is the one that a user can act on.
std::string RootCause(const grpc::Status& status) {
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) return "it does not answer";
  const std::string& message = status.error_message();
  if (absl::StrContains(message, "DNS resolution failed")) return "its name is not known";
  if (absl::StrContains(message, "Timeout") ||
      absl::StrContains(message, "Handshake read failed")) {
    return "it does not answer";
  }
  const size_t last = message.rfind(": ");
  return last == std::string::npos ? message : message.substr(last + 2);
}

bool IsTlsFailure(const std::string& message) {
  return absl::StrContains(message, "Ssl handshake failed") ||
         absl::StrContains(message, "is not in peer certificate");
}

}  // namespace

class ControlClient::Connection {
 public:
  Connection(const Config& config, const Address& address)
      : config_(config), address_(address), stub_(OpenChannel(config, address)) {}

  template <typename Request, typename Response>
  using Method = grpc::Status (v1::Control::Stub::*)(grpc::ClientContext*, const Request&,
                                                     Response*);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, const Request& request = {},
                                milliseconds timeout = kCallTimeout) {
    grpc::ClientContext context;
    AddHeaders(context);
    context.set_deadline(std::chrono::system_clock::now() + timeout);
    Response response;
    const grpc::Status status = (stub_.*method)(&context, request, &response);
    if (!status.ok()) return Explain(status);
    has_answered_ = true;
    return response;
  }

  absl::StatusOr<v1::Grant> Acquire(const v1::AcquireLeaseRequest& request,
                                    const std::function<void(uint32_t)>& on_queued, int cancel_fd) {
    const UniqueFd done(eventfd(0, EFD_CLOEXEC));
    if (!done) return absl::InternalError(SystemError("cannot make an eventfd").message);
    grpc::ClientContext context;
    AddHeaders(context);
    absl::Status interruption;
    std::thread watcher([&] {
      interruption = WatchWhileWaiting(done.get(), cancel_fd);
      if (!interruption.ok()) context.TryCancel();
    });

    const auto reader = stub_.AcquireLease(&context, request);
    std::optional<v1::Grant> grant;
    for (v1::AcquireLeaseResponse response; reader->Read(&response);) {
      has_answered_ = true;
      if (response.has_queued()) on_queued(response.queued().position());
      if (response.has_grant()) grant = response.grant();
    }
    const grpc::Status status = reader->Finish();
    eventfd_write(done.get(), 1);
    watcher.join();

    if (!grant) return interruption.ok() ? Explain(status) : interruption;
    for (v1::Endpoint& endpoint : *grant->mutable_endpoints()) {
      if (endpoint.host().empty()) endpoint.set_host(address_.host);
    }
    return *grant;
  }

 private:
  void AddHeaders(grpc::ClientContext& context) const {
    context.AddMetadata(control::kTokenHeader, std::string(control::kTokenPrefix) + config_.token);
    context.AddMetadata(control::kProtocolHeader, control::ProtocolRange());
  }

  // A wait in the queue has no deadline, so other calls check that the server is still there.
  // Returns why the wait should end, or OK once it has.
  absl::Status WatchWhileWaiting(int done_fd, int cancel_fd) {
    while (true) {
      std::array<pollfd, 2> fds = {{{done_fd, POLLIN}, {cancel_fd, POLLIN}}};
      poll(fds.data(), fds.size(), kQueueCheckInterval.count());
      if (fds[0].revents != 0) return absl::OkStatus();
      if (fds[1].revents != 0) return absl::CancelledError("the request was cancelled");
      absl::Status status = Call(&v1::Control::Stub::ListGpus, {}, kConnectTimeout).status();
      if (absl::IsUnavailable(status)) return status;
    }
  }

  absl::Status Explain(const grpc::Status& status) const {
    const std::string server = "the server at " + address_.ToString();
    const std::string& message = status.error_message();
    switch (status.error_code()) {
      case grpc::UNAVAILABLE:
      case grpc::DEADLINE_EXCEEDED:
      case grpc::CANCELLED:
        if (IsTlsFailure(message)) {
          return absl::PermissionDeniedError(
              absl::StrCat(server, " has no certificate that ", config_.file.string(),
                           " trusts; is that the configuration of another server?"));
        }
        return absl::UnavailableError((has_answered_ ? "lost " : "cannot reach ") + server + ": " +
                                      RootCause(status));
      case grpc::UNAUTHENTICATED:
        return absl::UnauthenticatedError(
            absl::StrCat("cannot use ", server, " with ", config_.file.string(), ": ", message));
      case grpc::FAILED_PRECONDITION:
        return absl::FailedPreconditionError("cannot use " + server + ": " + message);
      case grpc::UNIMPLEMENTED:
        return absl::UnimplementedError(server + " does not speak this version of the control API");
      case grpc::OK:
        return absl::InternalError(server + " neither granted nor refused the lease");
      default:
        if (message.empty()) return absl::InternalError(server + " failed and gave no reason");
        return {static_cast<absl::StatusCode>(status.error_code()), message};
    }
  }

  const Config& config_;
  Address address_;
  v1::Control::Stub stub_;
  std::atomic<bool> has_answered_ = false;
};

ControlClient::ControlClient(Config config) : config_(std::move(config)) {
  // The resolver that the data connection uses, so that a name means the same to both.
  setenv("GRPC_DNS_RESOLVER", "native", /*replace=*/0);
  if (!GetVariable("GRPC_VERBOSITY")) gpr_set_log_function([](gpr_log_func_args*) {});
}

ControlClient::~ControlClient() = default;

template <typename Call>
auto ControlClient::OnFirstThatAnswers(Call call) {
  std::vector<std::string> failures;
  for (const Address& address : config_.servers) {
    connection_ = std::make_unique<Connection>(config_, address);
    auto result = call();
    if (!absl::IsUnavailable(result.status())) return result;
    failures.emplace_back(result.status().message());
  }
  return decltype(call())(absl::UnavailableError(absl::StrJoin(failures, "; ")));
}

absl::StatusOr<v1::ListGpusResponse> ControlClient::ListGpus() {
  return OnFirstThatAnswers([&] { return connection_->Call(&v1::Control::Stub::ListGpus); });
}

absl::StatusOr<v1::ListLeasesResponse> ControlClient::ListLeases() {
  return OnFirstThatAnswers([&] { return connection_->Call(&v1::Control::Stub::ListLeases); });
}

absl::StatusOr<v1::Grant> ControlClient::AcquireLease(
    const v1::AcquireLeaseRequest& request, const std::function<void(uint32_t)>& on_queued,
    int cancel_fd) {
  return OnFirstThatAnswers([&] { return connection_->Acquire(request, on_queued, cancel_fd); });
}

absl::StatusOr<v1::HeartbeatResponse> ControlClient::Heartbeat(const std::string& lease_id,
                                                               milliseconds timeout) {
  v1::HeartbeatRequest request;
  request.set_lease_id(lease_id);
  return connection_->Call(&v1::Control::Stub::Heartbeat, request, timeout);
}

absl::Status ControlClient::ReleaseLease(const std::string& lease_id) {
  v1::ReleaseLeaseRequest request;
  request.set_lease_id(lease_id);
  return connection_->Call(&v1::Control::Stub::ReleaseLease, request).status();
}

}  // namespace gpurun::cli
