// Between the messages of the control API and the daemon's own types.
#pragma once

#include <string>
#include <vector>

#include "proto/control/control.pb.h"
#include "server/daemon/leases/lease_manager.h"
#include "server/daemon/workers/worker_pool.h"

namespace gpurun::daemon {

// InvalidArgument, naming the field, if the message is malformed. Tenant and client stay empty.
absl::StatusOr<LeaseRequest> ReadRequest(const v1::AcquireLeaseRequest& message);

v1::Lease LeaseMessage(const LeaseManager::Listing& listing, const WorkerPool::Usage& usage,
                       const std::string& server, const std::vector<Gpu>& gpus);

v1::Gpu GpuMessage(const Gpu& gpu, const std::string& server, const v1::ListLeasesResponse& leases);

v1::LeaseEnd EndMessage(const LeaseEnd& end);

}  // namespace gpurun::daemon
