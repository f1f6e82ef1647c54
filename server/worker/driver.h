// The CUDA driver, opened at run time.
#pragma once

#include <string>

#include "proto/abi/cuda_api.h"
#include "proto/base/result.h"

namespace gpurun::worker {

// No member is null: a function that the driver lacks returns CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
#define GPURUN_DRIVER_FUNCTION(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
#include "server/worker/driver_functions.inc"
#undef GPURUN_DRIVER_FUNCTION
};

// The library stays loaded for good.
Result<Driver> OpenDriver(const std::string& library);

}  // namespace gpurun::worker
