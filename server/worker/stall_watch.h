#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "server/worker/progress.h"

namespace gpurun::worker {

// Reports progress while the command thread cannot: the driver keeps it in a code load, or in a
// launch into a full queue, for as long as a kernel runs, and that kernel may be waiting for a
// thread of the client that waits for a report.
class StallWatch {
 public:
  explicit StallWatch(Progress& progress) : progress_(progress), thread_([this] { Run(); }) {}
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();

  // The command thread holds this while it executes commands.
  void lock() {
    ++phase_;
    phase_.notify_one();
  }
  void unlock() { ++phase_; }

 private:
  void Run();

  Progress& progress_;
  std::atomic<uint32_t> phase_ = 0;  // Odd while commands execute.
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace gpurun::worker
