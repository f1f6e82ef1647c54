// Serves proto/control/control.proto.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/daemon/leases/lease_manager.h"
#include "server/daemon/security/authenticator.h"
#include "server/daemon/security/certificates.h"
#include "server/daemon/workers/worker_pool.h"
#include "server/support/address.h"

namespace gpurun::daemon {

// Serves until it is destroyed, which cancels the calls in progress.
class ControlServer {
 public:
  // What the calls act on. It must outlive the server.
  struct Backend {
    Authenticator& authenticator;
    LeaseManager& leases;
    WorkerPool& workers;
    std::vector<Gpu> gpus;
    std::string server_name;
    support::HostPort data_address;  // For grants; the host may be empty.
  };

  // `address.host` is an IP address. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<ControlServer>> Start(const support::HostPort& address,
                                                              const TlsIdentity& identity,
                                                              Backend backend);
  virtual ~ControlServer() = default;

  virtual uint16_t port() const = 0;
};

}  // namespace gpurun::daemon
