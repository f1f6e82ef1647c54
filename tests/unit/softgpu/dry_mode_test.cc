#include <sys/resource.h>

#include <iterator>

#include "tests/unit/softgpu/fixture.h"

namespace gpurun::softgpu {
namespace {

using DryModeTest = DriverTest;

CUevent RecordEvent() {
  CUevent event = nullptr;
  EXPECT_OK(cuEventCreate(&event, 0));
  EXPECT_OK(cuEventRecord(event, nullptr));
  return event;
}

TEST_F(DryModeTest, TakesMachineCodeAndSaysOnceThatItDoesNotRunIt) {
  InContext("mode=dry", [] {
    CUfunction store = LoadStore(kStoreCubin);
    size_t offset = 0;
    size_t size = 0;
    EXPECT_OK(cuFuncGetParamInfo(store, 1, &offset, &size));
    EXPECT_EQ(offset, 8);
    EXPECT_EQ(size, 4);

    const CUdeviceptr word = Allocate(4);
    EXPECT_OK(cuMemsetD32(word, 3, 1));
    testing::internal::CaptureStderr();
    EXPECT_OK(LaunchStore(store, word, 4));
    EXPECT_NE(testing::internal::GetCapturedStderr().find("meaningless"), std::string::npos);
    testing::internal::CaptureStderr();
    EXPECT_OK(LaunchStore(store, word, 4));
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    EXPECT_EQ(Read(word), 3);
  });
}

// Events show modelled time, which does not depend on how busy the host is.
TEST_F(DryModeTest, AKernelTakesItsTimeOncePerWave) {
  InContext("mode=dry,sms=1,kernel=3ms", [] {
    CUfunction store = LoadStore(kStoreCubin);
    std::atomic<bool> open = false;
    HoldUntil(nullptr, open);
    CUevent start = RecordEvent();
    EXPECT_OK(LaunchStore(store, 0, 0, nullptr, 2 * 2048 + 1));
    CUevent end = RecordEvent();
    open = true;
    float milliseconds = 0;
    EXPECT_OK(cuEventSynchronize(end));
    EXPECT_OK(cuEventElapsedTime(&milliseconds, start, end));
    EXPECT_FLOAT_EQ(milliseconds, 9);
  });
}

TEST_F(DryModeTest, EffectsWaitForModelledKernels) {
  InContext("mode=dry,kernel=1000s", [] {
    CUfunction store = LoadStore(kStoreCubin);
    CUstream other = NewStream();
    const CUdeviceptr word = Allocate(4);
    unsigned* pinned = AllocatePinned(8);
    EXPECT_OK(cuMemsetD32(word, 1, 1));
    EXPECT_OK(LaunchStore(store, word, 0));
    EXPECT_OK(cuStreamWriteValue32(nullptr, reinterpret_cast<CUdeviceptr>(pinned), 1, 0));
    EXPECT_OK(cuMemcpyDtoHAsync(pinned, word, 4, nullptr));

    EXPECT_OK(cuMemcpyDtoHAsync(pinned + 1, word, 4, other));
    EXPECT_OK(cuStreamSynchronize(other));
    EXPECT_EQ(pinned[1], 1);
    EXPECT_EQ(pinned[0], 0);
    EXPECT_EQ(cuStreamQuery(nullptr), CUDA_ERROR_NOT_READY);
  });
}

TEST_F(DryModeTest, FreeKernelsNeedNoThread) {
  InContext("mode=dry,kernel=0", [] {
    const auto threads = [] {
      return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    };
    CUfunction store = LoadStore(kStoreCubin);
    const auto before = threads();
    for (int i = 0; i < 5000; ++i) EXPECT_OK(LaunchStore(store, 0, 0));
    EXPECT_OK(cuStreamQuery(nullptr));
    EXPECT_EQ(threads(), before);
  });
}

TEST_F(DryModeTest, UntouchedAndZeroedMemoryTakesNoRam) {
  InContext("mode=dry", [] {
    constexpr size_t kBytes = 2048 * kMebibyte;
    const CUdeviceptr address = Allocate(kBytes);
    EXPECT_OK(cuMemsetD8(address, 0xFF, kMebibyte));
    EXPECT_OK(cuMemsetD8(address + 1, 0, kBytes - 1));
    EXPECT_EQ(Read(address), 0xFF);
    EXPECT_EQ(Read(address + kMebibyte / 2), 0);
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    EXPECT_LT(usage.ru_maxrss * 1024, kBytes / 4);
  });
}

}  // namespace
}  // namespace gpurun::softgpu
