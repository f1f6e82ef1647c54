#include "server/softgpu/ptx/machine/block.h"

#include <algorithm>

namespace gpurun::ptx {
namespace {

// The reserved part exists only for a kernel that asks for it, so that others fault there.
uint32_t SharedBytes(const Grid& grid) {
  constexpr uint32_t kReservedBytes = 1024;
  const bool reserves = std::ranges::count(grid.program().specials, Special::kReservedSharedAddress,
                                           &SpecialRegister::which) != 0;
  return grid.KernelSharedBytes() + (reserves ? kReservedBytes : 0);
}

}  // namespace

Dim3 IndexAt(uint64_t position, const Dim3& box) {
  const uint64_t row = position / box.x;
  return {static_cast<uint32_t>(position % box.x), static_cast<uint32_t>(row % box.y),
          static_cast<uint32_t>(row / box.y)};
}

Block::Block(Grid& grid) : grid_(grid), shared_(SharedBytes(grid)) {
  const uint32_t count = RoundUp(grid.launch().block.volume(), kLanes) / kLanes;
  warps_.reserve(count);
  for (uint32_t i = 0; i < count; ++i) warps_.emplace_back(grid, *this, i);
}

void Block::Start(uint64_t position) {
  position_ = position;
  index_ = IndexAt(position, grid_.launch().grid);
  barriers_ = {};
  live_warps_ = warps_.size();
  runnable_ = (uint64_t{1} << live_warps_) - 1;
  for (Warp& warp : warps_) warp.Start();
}

bool Block::Run() {
  while (runnable_ != 0) {
    bool spinning = false;
    for (size_t i = 0; i < warps_.size(); ++i) {
      const WarpMask bit = WarpMask{1} << i;
      if ((runnable_ & bit) == 0) continue;
      switch (warps_[i].Run()) {
        case Warp::Pause::kSpinning:
          spinning = true;
          break;
        case Warp::Pause::kAtBarrier:
          runnable_ &= ~bit;
          barriers_[warps_[i].arrival().barrier].waiting |= bit;
          Arrive(warps_[i].arrival());
          break;
        case Warp::Pause::kExited:
          runnable_ &= ~bit;
          --live_warps_;
          for (Barrier& barrier : barriers_) ReleaseIfComplete(barrier);
          break;
      }
    }
    if (spinning) return false;
  }
  for (const Warp& warp : warps_) {
    if (warp.live_lanes() != 0) warp.FailDeadlocked();
  }
  return true;
}

void Block::Arrive(const BarrierArrival& arrival) {
  Barrier& barrier = barriers_[arrival.barrier];
  ++barrier.arrived_warps;
  barrier.expected_warps = RoundUp(arrival.expected_threads, kLanes) / kLanes;
  barrier.votes.ayes += arrival.votes.ayes;
  barrier.votes.noes += arrival.votes.noes;
  ReleaseIfComplete(barrier);
}

void Block::ReleaseIfComplete(Barrier& barrier) {
  if (barrier.arrived_warps == 0) return;
  const uint32_t expected = barrier.expected_warps != 0 ? barrier.expected_warps : live_warps_;
  if (barrier.arrived_warps < expected) return;
  for (int warp : SetBits(barrier.waiting)) warps_[warp].LeaveBarrier(barrier.votes);
  runnable_ |= barrier.waiting;
  barrier = {};
}

}  // namespace gpurun::ptx
