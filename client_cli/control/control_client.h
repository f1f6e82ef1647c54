// The client's end of gpurund's control API.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client_cli/control/config.h"
#include "proto/control/control.pb.h"

namespace gpurun::cli {

// No call waits for ever on a server that has stopped answering. The message of each failure is one
// line that is fit to show a user.
class ControlClient {
 public:
  // Create it before the process has other threads, and do not fork afterwards.
  explicit ControlClient(Config config);
  ~ControlClient();

  // These use the first of the configured servers that answers.
  absl::StatusOr<v1::ListGpusResponse> ListGpus();
  absl::StatusOr<v1::ListLeasesResponse> ListLeases();
  // Leaves the queue when `cancel_fd` becomes readable. Every endpoint of the grant has a host.
  absl::StatusOr<v1::Grant> AcquireLease(const v1::AcquireLeaseRequest& request,
                                         const std::function<void(uint32_t position)>& on_queued,
                                         int cancel_fd);

  // These go to the server that granted the lease.
  absl::StatusOr<v1::HeartbeatResponse> Heartbeat(const std::string& lease_id,
                                                  std::chrono::milliseconds timeout);
  absl::Status ReleaseLease(const std::string& lease_id);

 private:
  class Connection;

  template <typename Call>
  auto OnFirstThatAnswers(Call call);

  Config config_;
  std::unique_ptr<Connection> connection_;
};

// Whether the same request may succeed later.
inline bool IsWorthRetrying(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsResourceExhausted(status);
}

}  // namespace gpurun::cli
