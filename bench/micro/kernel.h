#pragma once

#include <cstdint>

namespace gpurun::bench {

// As large as the parameters of an average launch in a PyTorch training step.
struct TallyParameters {
  uint32_t* total;
  uint32_t amount;
  uint8_t filler[588];
};
static_assert(sizeof(TallyParameters) == 600);

}  // namespace gpurun::bench
