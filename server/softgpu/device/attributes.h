// The hardware that softgpu claims to be: an H100, less the features that it does not provide.
#pragma once

#include <cuda.h>

#include <array>

#include "server/softgpu/device/config.h"
#include "server/softgpu/device/identity.h"

namespace gpurun::softgpu {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kMaxBlockDepth = 64;
inline constexpr int kMaxGridWidth = 0x7FFF'FFFF;
inline constexpr int kMaxGridHeight = 65535;  // And depth.
inline constexpr int kThreadsPerSm = 2048;
inline constexpr int kBlocksPerSm = 32;
inline constexpr int kRegistersPerSm = 65536;
inline constexpr int kSharedBytesPerSm = 228 * 1024;
inline constexpr int kDefaultSharedBytes = 48 * 1024;  // Per block, unless a kernel asks for more.
inline constexpr int kReservedSharedBytes = 1024;      // Per block.
inline constexpr int kMaxSharedBytes = kSharedBytesPerSm - kReservedSharedBytes;
inline constexpr int kPortableClusterBlocks = 8;
inline constexpr int kMaxClusterBlocks = 16;
inline constexpr int kAllocationAlignment = 512;
inline constexpr int kMaxPersistingL2Bytes = 30 * 1024 * 1024;
inline constexpr int kGreatestStreamPriority = -5;

using Attributes = std::array<int, CU_DEVICE_ATTRIBUTE_MAX>;

Attributes DeviceAttributes(const Config& config, const Identity& identity);

}  // namespace gpurun::softgpu
