#pragma once

#include "proto/abi/cuda_api.h"

// Returns from the calling function unless the CUresult is a success.
#define GPURUN_TRY(...)                                                          \
  do {                                                                           \
    if (const CUresult try_status = (__VA_ARGS__); try_status != CUDA_SUCCESS) { \
      return try_status;                                                         \
    }                                                                            \
  } while (false)

namespace gpurun::wire {

// The errors after which, says cuda.h, all further work in the context fails the same way.
constexpr bool IsSticky(CUresult status) {
  switch (status) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_EXTERNAL_DEVICE:
      return true;
    default:
      return false;
  }
}

}  // namespace gpurun::wire
