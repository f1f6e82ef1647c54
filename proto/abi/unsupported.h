#pragma once

#include <atomic>

#include "proto/abi/cuda_api.h"

namespace gpurun::abi {

// Returns CUDA_ERROR_NOT_SUPPORTED. Says on stderr that `what` is not supported, unless `reported`
// shows that this has been said.
CUresult Unsupported(const char* what, std::atomic_flag& reported);

}  // namespace gpurun::abi
