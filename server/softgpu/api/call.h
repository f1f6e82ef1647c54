// What every entry point does around its own work.
#pragma once

#include <mutex>
#include <new>
#include <type_traits>

#include "server/softgpu/driver/driver.h"
#include "server/softgpu/driver/failure.h"
#include "server/softgpu/driver/thread_state.h"

namespace gpurun::softgpu {

// Runs `body(driver)`, which returns nothing or a CUresult, or fails. Without the lock it may touch
// only the thread's own state and what never changes.
template <typename Body>
CUresult CallUnlocked(Body body) {
  Driver* driver = Driver::Get();
  if (driver == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  try {
    if (ThisThread().in_host_function) return CUDA_ERROR_NOT_PERMITTED;
    if constexpr (std::is_void_v<decltype(body(*driver))>) {
      body(*driver);
      return CUDA_SUCCESS;
    } else {
      return body(*driver);
    }
  } catch (const Failure& failure) {
    return failure.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

template <typename Body>
CUresult Call(Body body) {
  return CallUnlocked([&](Driver& driver) {
    const std::lock_guard lock(driver.mutex);
    return body(driver);
  });
}

// For a call that needs a usable current context: runs `body(driver, context)`.
template <typename Body>
CUresult CallInContext(Body body) {
  return Call([&](Driver& driver) { return body(driver, driver.CurrentContext()); });
}

// Runs `body(driver, stream)`.
template <typename Body>
CUresult CallOnStream(CUstream stream, Body body) {
  return Call([&](Driver& driver) { return body(driver, *driver.GetStream(stream)); });
}

}  // namespace gpurun::softgpu
