// A thread block: its warps, its shared memory and its barriers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "server/softgpu/ptx/machine/grid.h"
#include "server/softgpu/ptx/machine/warp.h"

namespace gpurun::ptx {

class Block {
 public:
  static constexpr uint32_t kBarriers = 16;

  explicit Block(Grid& grid);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  // Becomes the block at this position of the grid, in which x varies fastest.
  void Start(uint64_t position);
  // Returns true when the block has ended, false when it gives other blocks a turn.
  bool Run();

  // Counts a warp that does not wait for the barrier to complete.
  void Arrive(const BarrierArrival& arrival);

  uint64_t position() const { return position_; }
  const Dim3& index() const { return index_; }
  Window SharedWindow() { return {.size = shared_.size(), .host = shared_.data()}; }

 private:
  using WarpMask = uint32_t;

  struct Barrier {
    uint32_t arrived_warps = 0;
    uint32_t expected_warps = 0;  // 0 for all that have not exited.
    WarpMask waiting = 0;
    BarrierVotes votes;
  };

  void ReleaseIfComplete(Barrier& barrier);

  Grid& grid_;
  uint64_t position_ = 0;
  Dim3 index_;
  std::vector<std::byte> shared_;
  std::vector<Warp> warps_;
  std::array<Barrier, kBarriers> barriers_;
  uint32_t live_warps_ = 0;
  WarpMask runnable_ = 0;
};

// The coordinates of the `position`th element of a box, in which x varies fastest.
Dim3 IndexAt(uint64_t position, const Dim3& box);

}  // namespace gpurun::ptx
