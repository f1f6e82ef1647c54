#include "bench/micro/kernel.h"

// Just enough work to show that a launch happened.
extern "C" __global__ void Tally(gpurun::bench::TallyParameters parameters) {
  *parameters.total += parameters.amount;
}
