#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "tests/unit/ptx/compiled.h"

namespace cg = cooperative_groups;

extern "C" __global__ void Formulas(double* results) {
  results[threadIdx.x] = gpurun::ptx::Formula(threadIdx.x);
}

__device__ unsigned total;

// Each thread gets the sum of all threads' ranks.
extern "C" __global__ void SumOverGrid(unsigned* results) {
  const cg::grid_group grid = cg::this_grid();
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  const unsigned rank = grid.thread_rank();
  const unsigned sum = cg::reduce(tile, rank, cg::plus<unsigned>());
  if (tile.thread_rank() == 0) atomicAdd(&total, sum);
  grid.sync();
  results[rank] = total;
}
