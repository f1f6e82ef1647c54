// Pinned memory that kernels reach.

#include <atomic>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

constexpr uint32_t kCount = 2000;

class MappedTest : public CudaTest {
 protected:
  PinnedWords mapped_{kCount, CU_MEMHOSTALLOC_DEVICEMAP};
  const Stream stream_;
};

TEST_F(MappedTest, HasOneAddressOnBothSides) {
  EXPECT_EQ(mapped_.DevicePointer(), AddressOf(mapped_));
  CUdeviceptr pointer = 0;
  EXPECT_EQ(cuMemHostGetDevicePointer(&pointer, &pointer, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(MappedTest, HostAndKernelTakeTurns) {
  for (uint32_t round = 1; round <= 5; ++round) {
    mapped_.Write(Pattern(kCount, round));
    CU(Add(mapped_.DevicePointer(), kCount, round, stream_));
    CU(cuStreamSynchronize(stream_));
    ASSERT_EQ(mapped_.Read(), Plus(Pattern(kCount, round), round));
  }
}

TEST_F(MappedTest, HostMayRestoreWhatAKernelChanged) {
  for (int round = 0; round < 2; ++round) {
    mapped_.Write({4});
    CU(AppendDigit(mapped_.DevicePointer(), 2, stream_));
    CU(cuStreamSynchronize(stream_));
    ASSERT_EQ(mapped_.Read()[0], 42U);
  }
}

TEST_F(MappedTest, AnyPinnedPointerWorksAsAParameter) {
  PinnedWords plain(kCount);
  plain.Write(Words(kCount, 4));
  CU(AppendDigit(AddressOf(plain.get() + 1500), 2, stream_));
  CU(cuStreamSynchronize(stream_));
  Words expected(kCount, 4);
  expected[1500] = 42;
  EXPECT_EQ(plain.Read(), expected);
}

TEST_F(MappedTest, APinnedPointerWorksInsideAStructure) {
  PinnedWords plain(kCount);
  const CUfunction add = module_.Function("AddAsDescribed");
  for (uint32_t round = 1; round <= 3; ++round) {
    plain.Write(Pattern(kCount, round));
    CU(Launch(add, {kCount / 250, 250, 0, stream_}, Addition{plain, kCount, round}));
    CU(cuStreamSynchronize(stream_));
    ASSERT_EQ(plain.Read(), Plus(Pattern(kCount, round), round));
  }
}

TEST_F(MappedTest, AKernelMayFindThePointerInDeviceMemory) {
  const CUdeviceptr target = mapped_.DevicePointer();
  const DeviceWords holder(sizeof(target) / kWord);
  CU(cuMemcpyHtoD(holder, &target, sizeof(target)));
  CU(Launch(module_.Function("StoreThrough"), {}, holder.get(), 42U));
  CU(cuCtxSynchronize());
  EXPECT_EQ(mapped_.Read()[0], 42U);
}

TEST_F(MappedTest, HostAndKernelWriteNeighbouringBytes) {
  const CUfunction set_even_bytes = module_.Function("SetEvenBytes");
  auto* bytes = reinterpret_cast<volatile uint8_t*>(mapped_.get());
  const Shape shape = {.blocks = kCount * 2 / 100, .threads = 100, .stream = stream_};
  CU(Launch(set_even_bytes, shape, mapped_.DevicePointer(), 0x11U));
  for (size_t i = 1; i < mapped_.bytes(); i += 2) bytes[i] = 0x22;
  CU(cuStreamSynchronize(stream_));
  EXPECT_EQ(mapped_.Read(), Words(kCount, 0x22112211));
}

TEST_F(MappedTest, CopiesAndKernelsKeepStreamOrder) {
  const DeviceWords source(Pattern(kCount));
  const DeviceWords destination(kCount);
  CU(cuMemcpyDtoHAsync(mapped_, source, source.bytes(), stream_));
  CU(Add(mapped_.DevicePointer(), kCount, 5, stream_));
  CU(cuMemcpyHtoDAsync(destination, mapped_, source.bytes(), stream_));
  CU(cuStreamSynchronize(stream_));
  EXPECT_EQ(destination.Read(), Plus(Pattern(kCount), 5));
  EXPECT_EQ(mapped_.Read(), Plus(Pattern(kCount), 5));
}

TEST_F(MappedTest, HostFunctionsAndKernelsKeepStreamOrder) {
  const CUhostFn append_two = [](void* user) {
    auto& word = *static_cast<uint32_t*>(user);
    word = word * 10 + 2;
  };
  CU(AppendDigit(mapped_.DevicePointer(), 1, stream_));
  CU(cuLaunchHostFunc(stream_, append_two, mapped_));
  CU(AppendDigit(mapped_.DevicePointer(), 3, stream_));
  CU(cuStreamSynchronize(stream_));
  EXPECT_EQ(mapped_.Read()[0], 123U);
}

TEST_F(MappedTest, AFillReachesIt) {
  CU(cuMemsetD32Async(mapped_.DevicePointer(), 7, kCount, stream_));
  CU(cuStreamSynchronize(stream_));
  EXPECT_EQ(mapped_.Read(), Words(kCount, 7));
}

// No CUDA call is made between the launch and the kernel's end.
TEST_F(MappedTest, HostAndARunningKernelSignalEachOther) {
  const std::atomic_ref<uint32_t> started(mapped_.get()[0]);
  const std::atomic_ref<uint32_t> flag(mapped_.get()[1]);
  const std::atomic_ref<uint32_t> seen(mapped_.get()[2]);
  const CUdeviceptr words = mapped_.DevicePointer();
  CU(Launch(module_.Function("AwaitFlag"), {.stream = stream_}, words, words + kWord,
            words + 2 * kWord));
  EXPECT_TRUE(Eventually([&] { return started == 1; }));
  flag = 42;
  EXPECT_TRUE(Eventually([&] { return seen == 42; }));
  CU(cuStreamSynchronize(stream_));
}

}  // namespace
}  // namespace gpurun::conformance
