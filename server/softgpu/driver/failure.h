// How a call fails. A Failure travels up to the entry point, which returns its code; no exception
// leaves the library.
#pragma once

#include <string>

#include "proto/abi/cuda_api.h"
#include "server/softgpu/device/report.h"

namespace gpurun::softgpu {

struct Failure {
  CUresult code;
  std::string cause;  // Often empty.
};

[[noreturn]] inline void Fail(CUresult code) { throw Failure{code}; }

// For failures whose code alone would leave the user guessing.
[[noreturn]] inline void Fail(CUresult code, const std::string& cause) {
  Report(cause);
  throw Failure{code, cause};
}

inline void Require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) Fail(otherwise);
}

// What a pointer argument that must not be null points to.
template <typename T>
T& Deref(T* pointer) {
  Require(pointer != nullptr);
  return *pointer;
}

template <typename T, typename Value>
void StoreIfAsked(T* out, const Value& value) {
  if (out != nullptr) *out = value;
}

}  // namespace gpurun::softgpu
