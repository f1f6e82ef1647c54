// Code that both nvcc and the host's compiler translate, so that the host can check the
// interpreter.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdint>

namespace gpurun::ptx {

inline constexpr int kFormulaInputs = 192;

struct Table {
  int entries[5];
  double offset;
};

__host__ __device__ inline int Fibonacci(int n) {
  return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);
}

__host__ __device__ inline double LookUp(Table table, int i) {
  return table.entries[i % 5] + table.offset;
}

// Neighbouring lanes take different paths, many of them long ones through CUDA's maths library.
__host__ __device__ inline double Formula(int i) {
  const double x = 0.375 * i + 0.125;
  const auto y = static_cast<float>(x);
  const __int128_t large = static_cast<__int128_t>(i) << 70;
  const __int128_t quotient = large / (INT64_MAX - i);
  switch (i % 12) {
    case 0:
      return sin(x * 1e12);
    case 1:
      return sinf(y * 1048576);
    case 2:
      return pow(x, 1.7);
    case 3:
      return lgamma(x);
    case 4:
      return erff(y / 32);
    case 5:
      return fmod(x * 1e5, 3.3);
    case 6:
      return expf(-y);
    case 7:
      return atan2f(y, 3);
    case 8:
      return Fibonacci(i % 13);
    case 9:
      return LookUp({{i, 2, -i, 4, 5}, x}, i);
    case 10:
      return static_cast<double>(quotient);
    default:
      return static_cast<double>(-large % (INT64_MAX / i));
  }
}

}  // namespace gpurun::ptx
