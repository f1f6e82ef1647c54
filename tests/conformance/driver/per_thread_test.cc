// The _ptds and _ptsz forms, in which the null stream is the calling thread's own.

#define CUDA_API_PER_THREAD_DEFAULT_STREAM

#include <thread>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

// Holds a blocking stream throughout, which the legacy stream would wait for and this one must not.
class PerThreadTest : public CudaTest {
 protected:
  const DeviceWords device_{4};
  const PinnedWords pinned_{4};
  const Event event_;
  const Stream blocking_{CU_STREAM_DEFAULT};
  const Gate gate_{blocking_};
};

TEST_F(PerThreadTest, SynchronousCallsUseIt) {
  const uint32_t seven = 7;
  Words result(4);
  CU(cuMemsetD32(device_, 0x01010101, 4));
  CU(cuMemsetD16(device_, 0x0202, 2));
  CU(cuMemsetD8(device_, 0x03, 1));
  CU(cuMemcpyHtoD(device_ + kWord, &seven, kWord));
  CU(cuMemcpyDtoD(device_ + 2 * kWord, device_ + kWord, kWord));
  CU(cuMemcpyDtoH(result.data(), device_, device_.bytes()));
  CU(cuMemcpy(AddressOf(pinned_), device_, device_.bytes()));
  EXPECT_EQ(result, (Words{0x02020203, 7, 7, 0x01010101}));
  EXPECT_EQ(pinned_.Read(), result);
}

TEST_F(PerThreadTest, AsynchronousCallsUseIt) {
  CUdeviceptr word = device_;
  uint32_t digit = 2;
  void* parameters[] = {&word, &digit};
  const CUlaunchConfig config = {1, 1, 1, 1, 1, 1};
  CU(cuMemsetD32Async(word, 1, 1, nullptr));
  CU(cuLaunchKernel(append_digit_, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
  digit = 3;
  CU(cuLaunchKernelEx(&config, append_digit_, parameters, nullptr));
  CU(cuMemcpyDtoHAsync(pinned_, word, kWord, nullptr));
  CU(cuEventRecord(event_, nullptr));
  CU(cuStreamSynchronize(nullptr));
  CU(cuStreamQuery(nullptr));
  CU(cuEventQuery(event_));
  EXPECT_EQ(pinned_.Read()[0], 123U);
}

using PerThreadOwnershipTest = CudaTest;

TEST_F(PerThreadOwnershipTest, AnotherThreadHasAnotherStream) {
  const Gate gate(CU_STREAM_PER_THREAD);
  EXPECT_EQ(cuStreamQuery(nullptr), CUDA_ERROR_NOT_READY);
  std::thread([&] {
    EXPECT_CU(cuCtxSetCurrent(context_));
    EXPECT_CU(cuStreamQuery(nullptr));
    EXPECT_CU(cuStreamSynchronize(nullptr));
  }).join();
}

}  // namespace
}  // namespace gpurun::conformance
