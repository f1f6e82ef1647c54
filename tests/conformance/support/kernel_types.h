// What kernels.cu and the tests both need to know.
#pragma once

#include <cstdint>

namespace gpurun::conformance {

inline constexpr int kBoundedThreads = 128;
inline constexpr int kCounterStart = 40;

// With the pointer before it, this makes 4,096 bytes: the most that every GPU takes.
struct LargeParameter {
  uint32_t words[1022];
};

// The parameters of the kernel Add, as one.
struct Addition {
  uint32_t* words;
  uint32_t count;
  uint32_t amount;
};

// The parameters of the kernel Mixed after the first, which it copies to one of these.
struct MixedValues {
  int8_t tiny;
  double real;
  int16_t small;
  uint32_t word;
};

}  // namespace gpurun::conformance
