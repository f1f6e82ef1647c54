// How many blocks a multiprocessor holds, by the rules of NVIDIA's occupancy calculator.
#pragma once

#include <algorithm>
#include <cstdint>

#include "proto/base/bytes.h"
#include "server/softgpu/device/attributes.h"

namespace gpurun::softgpu {

inline constexpr int kSharedGranularity = 128;

// Registers come in units of 256 per warp, from the four quarters of a multiprocessor.
constexpr int WarpsPerSm(int registers_per_thread) {
  const int per_warp = RoundUp(std::max(registers_per_thread, 1) * kWarpSize, 256);
  return std::min(kRegistersPerSm / 4 / per_warp * 4, kThreadsPerSm / kWarpSize);
}

constexpr int BlocksPerSm(int threads, int registers_per_thread, uint64_t shared_bytes) {
  const int warps = RoundUp(threads, kWarpSize) / kWarpSize;
  const int by_shared =
      kSharedBytesPerSm / RoundUp(shared_bytes + kReservedSharedBytes, kSharedGranularity);
  return std::min({kBlocksPerSm, WarpsPerSm(registers_per_thread) / warps, by_shared});
}

// The most shared memory per block with which `blocks` blocks fit on one multiprocessor.
constexpr int SharedBytesPerBlock(int blocks) {
  return kSharedBytesPerSm / blocks / kSharedGranularity * kSharedGranularity -
         kReservedSharedBytes;
}

}  // namespace gpurun::softgpu
