// The parts of the generic address space that the interpreter provides itself. Each is 4 GiB, so
// the low half of a generic address is the address within its state space.
#pragma once

#include <cstdint>

#include "server/softgpu/ptx/execute.h"

namespace gpurun::ptx {

inline constexpr uint64_t kWindowBytes = uint64_t{1} << 32;

inline constexpr uint64_t kSharedWindow = kReservedBegin + 1 * kWindowBytes;
inline constexpr uint64_t kLocalWindow = kReservedBegin + 2 * kWindowBytes;
inline constexpr uint64_t kParamWindow = kReservedBegin + 3 * kWindowBytes;
inline constexpr uint64_t kFunctionWindow = kReservedBegin + 4 * kWindowBytes;
// The counter on which cooperative groups synchronise a grid.
inline constexpr uint64_t kGridWorkspaceWindow = kReservedBegin + 5 * kWindowBytes;

}  // namespace gpurun::ptx
