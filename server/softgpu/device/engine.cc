#include "server/softgpu/device/engine.h"

#include <algorithm>

namespace gpurun::softgpu {

void EngineState::AddBusy(Duration begin, Duration end) {
  begin = std::max(begin, end - (kSamples - 1) * kSamplePeriod);
  while (begin < end) {
    const uint64_t period = begin / kSamplePeriod;
    const Duration part = std::min<Duration>(end, (period + 1) * kSamplePeriod) - begin;
    std::atomic<uint64_t>& sample = samples[period % kSamples];
    uint64_t old = sample.load(std::memory_order_relaxed);
    uint64_t sum = 0;
    do {
      const Duration before(old >> 32 == period ? static_cast<uint32_t>(old) : 0);
      sum = period << 32 | std::min(before + part, kSamplePeriod).count();
    } while (!sample.compare_exchange_weak(old, sum, std::memory_order_relaxed));
    begin += part;
  }
}

Duration EngineState::BusyIn(int64_t period) const {
  if (period < 0) return {};
  const uint64_t sample = samples[period % kSamples].load(std::memory_order_relaxed);
  return Duration(static_cast<int64_t>(sample >> 32) == period ? static_cast<uint32_t>(sample) : 0);
}

bool Engine::Book(Time now, Time ready, Duration& remaining) {
  uint64_t tail = state_.tail.load(std::memory_order_relaxed);
  for (;;) {
    const auto last_process = static_cast<uint8_t>(tail);
    const bool new_turn = last_process != process_;
    if (new_turn && booked_until_ > now) return false;

    Time start = std::max(epoch_ + Duration(tail >> 8), ready);
    if (new_turn && last_process != 0) start += switch_time_;
    // While nobody else asks, a turn goes on. Half a slice is the least worth waking up for.
    const Time turn_start = new_turn ? start : turn_start_;
    const Duration room = std::max(turn_start, now) + kTimeSlice - start;
    if (room < std::min(remaining, kTimeSlice / 2)) return false;
    const Time end = start + std::min(remaining, room);

    const uint64_t booking = static_cast<uint64_t>((end - epoch_).count()) << 8 | process_;
    if (state_.tail.compare_exchange_weak(tail, booking, std::memory_order_relaxed)) {
      turn_start_ = turn_start;
      booked_until_ = end;
      remaining -= end - start;
      AddBusy(start, end);
      return true;
    }
  }
}

}  // namespace gpurun::softgpu
