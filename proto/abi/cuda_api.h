// NVIDIA's driver API as a library that implements it needs it: every exported symbol declared
// under its true name, with default visibility.
//
// cuda.h's renaming macros are gone here, so `cuMemAlloc` is the 32-bit call of CUDA 2.0, and
// today's is `cuMemAlloc_v2`.
#pragma once

#if defined(CUDA_VERSION) && !defined(__CUDA_API_VERSION_INTERNAL)
#error "cuda.h was included first: link gpurun_cuda_api, or include only this header"
#endif

// The switches with which cuda.h shows the driver's own view. gpurun_cuda_api sets them too.
#define __CUDA_API_VERSION_INTERNAL 1
#define __CUDA_API_VERSION_INTERNAL_ODR 1
#define __CUDA_API_PUSH_VISIBILITY_DEFAULT 1

#include <cuda.h>
#pragma GCC visibility push(default)
#include <cudaProfiler.h>
#pragma GCC visibility pop
