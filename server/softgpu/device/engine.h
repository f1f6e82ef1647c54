// A device's one compute engine, on whose timeline processes book modelled kernels.
#pragma once

#include <atomic>
#include <cstdint>

#include "server/softgpu/device/clock.h"

namespace gpurun::softgpu {

// Lies in memory that processes share. It has no lock, so a stopped or killed process holds up
// nobody. Times count from the machine's epoch.
struct EngineState {
  static constexpr Duration kSamplePeriod = std::chrono::milliseconds(200);
  static constexpr int kSamples = 4;

  void AddBusy(Duration begin, Duration end);
  // The time spent busy in the sample period with this number.
  Duration BusyIn(int64_t period) const;

  std::atomic<uint64_t> tail;               // The end of the last booking << 8 | its process.
  std::atomic<uint64_t> samples[kSamples];  // Period << 32 | busy nanoseconds.
};

// One process's use of an engine. Not thread-safe.
//
// A process books at most one time slice ahead, and once another has booked behind it, no more
// until its own turn is over. Busy processes therefore alternate, and long kernels are preempted.
class Engine {
 public:
  static constexpr Duration kTimeSlice = std::chrono::milliseconds(2);

  // `process` is not 0 and is unique among the engine's users.
  Engine(EngineState& state, Time epoch, uint8_t process, Duration switch_time)
      : state_(state), epoch_(epoch), process_(process), switch_time_(switch_time) {}

  // Books as much of `remaining` as the turn allows and takes it off. The work starts no sooner
  // than `ready`, which may be in the past, so that a late caller loses no engine time. Returns
  // false if nothing can be booked before booked_until().
  bool Book(Time now, Time ready, Duration& remaining);
  Time booked_until() const { return booked_until_; }

  // Counts towards utilisation time that was really spent. Any thread may call it.
  void AddBusy(Time begin, Time end) { state_.AddBusy(begin - epoch_, end - epoch_); }

 private:
  EngineState& state_;
  const Time epoch_;
  const uint8_t process_;
  const Duration switch_time_;
  Time turn_start_;
  Time booked_until_;
};

}  // namespace gpurun::softgpu
