#pragma once

#include <chrono>

namespace gpurun::softgpu {

// CLOCK_MONOTONIC, which all processes that share a device agree on.
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::nanoseconds;

inline constexpr Time kNever = Time::max();

}  // namespace gpurun::softgpu
