// Device addresses come from another process, and must never name this one's memory.

#include <sys/mman.h>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

bool Occupy(CUdeviceptr address, size_t size) {
  return mmap(reinterpret_cast<void*>(address), size, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED;
}

using AddressTest = CudaTest;

TEST_F(AddressTest, HostMemoryCannotComeToLieAtADeviceAddress) {
  const DeviceWords words(kMebibyte);
  EXPECT_FALSE(Occupy(words / 4096 * 4096, 4096));
}

// With steering the neighbourhood is reserved already. Without, this provokes real collisions.
TEST_F(AddressTest, AnAllocationAvoidsHostMemoryWhereTheDriverWouldPutIt) {
  constexpr size_t kSize = 4 * kMebibyte;
  constexpr size_t kBlock = 2 * kMebibyte;
  const DeviceWords first(kSize / kWord);
  std::vector<CUdeviceptr> occupied;
  for (CUdeviceptr block = first - 12 * kBlock; block < first + 12 * kBlock; block += kBlock) {
    if (Occupy(block, kBlock)) occupied.push_back(block);
  }
  size_t free_before = 0;
  size_t free_after = 0;
  size_t total = 0;
  CU(cuMemGetInfo(&free_before, &total));
  const DeviceWords second(Pattern(kSize / kWord));
  CU(cuMemGetInfo(&free_after, &total));

  for (const CUdeviceptr block : occupied) {
    EXPECT_TRUE(second + kSize <= block || block + kBlock <= second);
    munmap(reinterpret_cast<void*>(block), kBlock);
  }
  EXPECT_EQ(second.Read(), Pattern(kSize / kWord));
  EXPECT_EQ(free_before - free_after, kSize);
}

TEST_F(AddressTest, ACopyToFreedDeviceMemoryIsRefused) {
  const DeviceWords word;
  const CUdeviceptr freed = DeviceWords(kMebibyte).get();
  EXPECT_EQ(cuMemcpy(freed, word, kWord), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace gpurun::conformance
