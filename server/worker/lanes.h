// The two loops of a worker. Each returns when its channel ends, and an error if that was because
// the client broke the protocol.
#pragma once

#include "server/worker/session.h"

namespace gpurun::worker {

// Executes commands in order, and reports the device's progress in between.
Result<> ServeCommandLane(Session& session);

// Handles what must get through while the command thread is inside the driver. Never calls CUDA.
Result<> ServeSideLane(Session& session, transport::Channel& channel);

}  // namespace gpurun::worker
