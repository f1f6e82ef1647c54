#include "tests/conformance/support/kernel_types.h"

using namespace gpurun::conformance;

namespace {

__device__ uint32_t ThreadIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ uint64_t Nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

}  // namespace

extern "C" {

__device__ uint32_t counter = kCounterStart;
__constant__ uint32_t step = 1;

__global__ void Count() { atomicAdd(&counter, step); }

// Applying this with different digits records the order in which they ran.
__global__ void AppendDigit(uint32_t* word, uint32_t digit) { *word = *word * 10 + digit; }

__global__ void Add(uint32_t* words, uint32_t count, uint32_t amount) {
  if (ThreadIndex() < count) words[ThreadIndex()] += amount;
}

__global__ void AddAsDescribed(Addition addition) {
  if (ThreadIndex() < addition.count) addition.words[ThreadIndex()] += addition.amount;
}

__global__ void SetEvenBytes(uint8_t* bytes, uint32_t value) { bytes[2 * ThreadIndex()] = value; }

__global__ void StoreThrough(uint32_t* const* pointer, uint32_t value) { **pointer = value; }

// Each thread of the grid writes its own place in it, counting from 1.
__global__ void NumberThreads(uint32_t* out) {
  const uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const uint32_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const uint32_t place = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[place] = place + 1;
}

__global__ void Mixed(MixedValues* out, int8_t tiny, double real, int16_t small, uint32_t word) {
  *out = {tiny, real, small, word};
}

__global__ void CopyLargeParameter(uint32_t* out, const __grid_constant__ LargeParameter large) {
  out[ThreadIndex()] = large.words[ThreadIndex()];
}

// Reverses one block's words by way of dynamic shared memory, from `offset` words in.
__global__ void Reverse(uint32_t* words, uint32_t offset) {
  extern __shared__ uint32_t scratch[];
  scratch[offset + threadIdx.x] = words[threadIdx.x];
  __syncthreads();
  words[threadIdx.x] = scratch[offset + blockDim.x - 1 - threadIdx.x];
}

__global__ void __launch_bounds__(kBoundedThreads) BoundedReverse(uint32_t* words) {
  __shared__ uint32_t scratch[kBoundedThreads];
  scratch[threadIdx.x] = words[threadIdx.x];
  __syncthreads();
  words[threadIdx.x] = scratch[blockDim.x - 1 - threadIdx.x];
}

// Sets `started`, waits up to ten seconds for `flag`, and stores what it saw last.
__global__ void AwaitFlag(volatile uint32_t* started, const volatile uint32_t* flag,
                          uint32_t* seen) {
  *started = 1;
  __threadfence_system();
  const uint64_t deadline = Nanoseconds() + 10'000'000'000;
  while (*flag == 0 && Nanoseconds() < deadline) __nanosleep(10'000);
  *seen = *flag;
}

}  // extern "C"
