#include <thread>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

using ContextTest = CudaTest;

struct PrimaryState {
  unsigned flags = 0;
  int active = 0;
};

PrimaryState GetPrimaryState() {
  PrimaryState state;
  CU(cuDevicePrimaryCtxGetState(0, &state.flags, &state.active));
  return state;
}

uint32_t CounterAfterOneCount(CUlibrary library) {
  CUkernel count = nullptr;
  CUdeviceptr counter = 0;
  CU(cuLibraryGetKernel(&count, library, "Count"));
  CU(Launch(reinterpret_cast<CUfunction>(count), {}));
  CU(cuLibraryGetGlobal(&counter, nullptr, library, "counter"));
  return Download(counter, 1)[0];
}

TEST(PrimaryContextTest, IsActiveWhileRetained) {
  if (RanInFreshProcess()) return;
  CU(cuInit(0));
  EXPECT_FALSE(GetPrimaryState().active);
  CUcontext first = nullptr;
  CUcontext second = nullptr;
  CU(cuDevicePrimaryCtxRetain(&first, 0));
  CU(cuDevicePrimaryCtxRetain(&second, 0));
  EXPECT_EQ(first, second);
  EXPECT_EQ(CurrentContext(), nullptr);
  CU(cuDevicePrimaryCtxRelease(0));
  EXPECT_TRUE(GetPrimaryState().active);
  CU(cuDevicePrimaryCtxRelease(0));
  EXPECT_FALSE(GetPrimaryState().active);
  EXPECT_EQ(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_INVALID_CONTEXT);
}

TEST(PrimaryContextTest, TakesTheFlagsSetBeforehand) {
  if (RanInFreshProcess()) return;
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_BLOCKING_SYNC));
  EXPECT_EQ(GetPrimaryState().flags & CU_CTX_SCHED_MASK, CU_CTX_SCHED_BLOCKING_SYNC);
  UsePrimaryContext();
  unsigned flags = 0;
  CU(cuCtxGetFlags(&flags));
  EXPECT_EQ(flags & CU_CTX_SCHED_MASK, CU_CTX_SCHED_BLOCKING_SYNC);
}

TEST(PrimaryContextTest, ResetFreesMemoryAndReloadsLibraries) {
  if (RanInFreshProcess()) return;
  UsePrimaryContext();
  const Library library(kKernelsFatbin);
  EXPECT_EQ(CounterAfterOneCount(library), kCounterStart + 1);
  CUdeviceptr memory = 0;
  CU(cuMemAlloc(&memory, kMebibyte));

  CU(cuDevicePrimaryCtxReset(0));
  EXPECT_FALSE(GetPrimaryState().active);
  UsePrimaryContext();
  EXPECT_NE(cuMemGetAddressRange(nullptr, nullptr, memory), CUDA_SUCCESS);
  EXPECT_EQ(CounterAfterOneCount(library), kCounterStart + 1);
}

TEST_F(ContextTest, DescribesItself) {
  CUdevice device = -1;
  unsigned version = 0;
  CU(cuCtxGetDevice(&device));
  CU(cuCtxGetApiVersion(context_, &version));
  EXPECT_EQ(device, 0);
  EXPECT_GE(version, 3020U);
}

TEST_F(ContextTest, CreatingPushesAndDestroyingPops) {
  unsigned long long primary_id = 0;
  CU(cuCtxGetId(nullptr, &primary_id));
  {
    const Context own(CU_CTX_SCHED_YIELD);
    EXPECT_EQ(CurrentContext(), own.get());
    unsigned flags = 0;
    unsigned long long id = 0;
    CU(cuCtxGetFlags(&flags));
    CU(cuCtxGetId(own, &id));
    EXPECT_EQ(flags & CU_CTX_SCHED_MASK, CU_CTX_SCHED_YIELD);
    EXPECT_NE(id, primary_id);
  }
  EXPECT_EQ(CurrentContext(), context_);
}

TEST_F(ContextTest, EachThreadHasItsOwnStack) {
  const Context own;
  std::thread([&] {
    CUcontext popped = nullptr;
    EXPECT_EQ(CurrentContext(), nullptr);
    EXPECT_CU(cuCtxPushCurrent(context_));
    EXPECT_CU(cuCtxPushCurrent(context_));
    EXPECT_CU(cuCtxSetCurrent(own));  // Replaces the top.
    EXPECT_CU(cuCtxPopCurrent(&popped));
    EXPECT_EQ(popped, own.get());
    EXPECT_EQ(CurrentContext(), context_);
    EXPECT_CU(cuCtxSetCurrent(nullptr));  // Pops.
    EXPECT_EQ(CurrentContext(), nullptr);
    EXPECT_EQ(cuCtxPopCurrent(&popped), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
  EXPECT_EQ(CurrentContext(), own.get());
}

TEST_F(ContextTest, CallsNeedACurrentContext) {
  std::thread([] {
    CUdeviceptr memory = 0;
    CUstream stream = nullptr;
    CUevent event = nullptr;
    CUdevice device = 0;
    EXPECT_EQ(cuMemAlloc(&memory, 1), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cuStreamCreate(&stream, 0), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cuEventCreate(&event, 0), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cuCtxGetDevice(&device), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
}

TEST_F(ContextTest, EachHasItsOwnCopyOfALibrary) {
  const Library library(kKernelsFatbin);
  EXPECT_EQ(CounterAfterOneCount(library), kCounterStart + 1);
  {
    const Context own;
    EXPECT_EQ(CounterAfterOneCount(library), kCounterStart + 1);
  }
  EXPECT_EQ(CounterAfterOneCount(library), kCounterStart + 2);
}

TEST_F(ContextTest, KeepsALimitThatWasSet) {
  const Context own;
  size_t before = 0;
  size_t after = 0;
  CU(cuCtxGetLimit(&before, CU_LIMIT_PRINTF_FIFO_SIZE));
  CU(cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, before + kMebibyte));
  CU(cuCtxGetLimit(&after, CU_LIMIT_PRINTF_FIFO_SIZE));
  EXPECT_GT(after, before);  // The driver may round.
}

TEST_F(ContextTest, SynchronizeWaitsForEveryStream) {
  const DeviceWords word;
  const PinnedWords result;
  const Stream stream;
  Gate gate(stream);
  CU(AppendDigit(word, 7, stream));
  CU(cuMemcpyDtoHAsync(result, word, kWord, stream));
  const std::jthread opener([&] { gate.Open(); });
  CU(cuCtxSynchronize());
  EXPECT_EQ(result.Read(), Words{7});
}

}  // namespace
}  // namespace gpurun::conformance
