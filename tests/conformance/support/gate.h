#pragma once

#include <cuda.h>

#include <atomic>
#include <functional>

namespace gpurun::conformance {

// Polls until `condition` holds. Gives up, and returns false, only after so long that it never
// will.
bool Eventually(const std::function<bool()>& condition);

// Holds back a stream's later work with a host function, so that a test decides what is pending.
//
// While a gate is shut, do not allocate, free, load code or shut a second gate: the driver may wait
// for the device in these, and may run all host functions on one thread. Declare a gate after the
// memory that the held work uses.
class Gate {
 public:
  explicit Gate(CUstream stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

  // Pauses first, so that work which wrongly ignores the gate has time to overtake.
  void Open();

 private:
  static void Hold(void* self);

  std::atomic<bool> open_ = false;
  std::atomic<bool> passed_ = false;
};

}  // namespace gpurun::conformance
