#include "server/worker/stall_watch.h"

#include <chrono>

namespace gpurun::worker {
namespace {

constexpr std::chrono::milliseconds kStallTime(5);

}  // namespace

StallWatch::~StallWatch() {
  stopping_ = true;
  lock();
  thread_.join();
}

void StallWatch::Run() {
  wire::ScanPace pace;
  for (uint32_t phase = phase_; !stopping_; phase = phase_) {
    std::this_thread::sleep_for(kStallTime + pace.interval());
    if (phase != phase_) continue;
    if (phase % 2 == 0) {
      phase_.wait(phase);
    } else if (progress_.HasOpenFences()) {
      pace.Time([&] { progress_.ReportWithMirrors(); });
    }
  }
}

}  // namespace gpurun::worker
