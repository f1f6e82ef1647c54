#pragma once

#include <vector>

#include "server/softgpu/work/launch.h"

namespace gpurun::softgpu {

// The task that interprets a kernel, and turns what goes wrong into a fault of the device.
Task ExecutionTask(Driver& driver, const Function& function, const LaunchShape& shape,
                   std::vector<std::byte> parameters);

}  // namespace gpurun::softgpu
