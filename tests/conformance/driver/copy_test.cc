// Copies and fills. Pinned memory's ordering rules are in pinned_test.cc.

#include <algorithm>
#include <cstring>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

using CopyTest = CudaTest;

// Sends `size` bytes up and down between unaligned addresses; the bytes around them must stay.
void CheckUnalignedRoundTrip(size_t size, uint8_t* source, uint8_t* destination) {
  SCOPED_TRACE(std::to_string(size) + " bytes");
  const DeviceWords device(size / kWord + 2);
  std::memcpy(source + 1, Pattern(size / kWord + 1, size).data(), size);
  std::memset(destination, 0xee, size + 4);
  CU(cuMemcpyHtoD(device + 3, source + 1, size));
  CU(cuMemcpyDtoH(destination + 1, device + 2, size + 2));
  EXPECT_EQ(destination[0], 0xee);
  EXPECT_EQ(destination[1], 0);
  EXPECT_EQ(std::memcmp(destination + 2, source + 1, size), 0);
  EXPECT_EQ(destination[size + 2], 0);
  EXPECT_EQ(destination[size + 3], 0xee);
}

constexpr size_t kLargest = 24 * kMebibyte + 13;
constexpr size_t kSizes[] = {1, 7, 4095, 65537, kMebibyte - 1, kMebibyte, kMebibyte + 1, kLargest};

TEST_F(CopyTest, OddSizesFromPageableMemory) {
  std::vector<uint8_t> source(kLargest + 4);
  std::vector<uint8_t> destination(kLargest + 4);
  for (size_t size : kSizes) CheckUnalignedRoundTrip(size, source.data(), destination.data());
}

TEST_F(CopyTest, OddSizesFromPinnedMemory) {
  const PinnedWords source(kLargest / kWord + 2);
  const PinnedWords destination(kLargest / kWord + 2);
  for (size_t size : kSizes) {
    CheckUnalignedRoundTrip(size, reinterpret_cast<uint8_t*>(source.get()),
                            reinterpret_cast<uint8_t*>(destination.get()));
  }
}

TEST_F(CopyTest, NoBytesChangeNothing) {
  const DeviceWords device(Words{5});
  uint32_t host = 6;
  CU(cuMemcpyHtoD(device, &host, 0));
  CU(cuMemcpyDtoH(&host, device, 0));
  CU(cuMemsetD8(device, 0, 0));
  EXPECT_EQ(host, 6U);
  EXPECT_EQ(device.Read(), Words{5});
}

TEST_F(CopyTest, APageableSourceIsFreeOnReturn) {
  constexpr size_t kCount = kMebibyte;
  const DeviceWords device(kCount);
  Words host = Pattern(kCount);
  CU(cuMemcpyHtoD(device, host.data(), device.bytes()));
  std::ranges::fill(host, 0);
  EXPECT_TRUE(device.Read() == Pattern(kCount));
}

TEST_F(CopyTest, AsynchronousPageableCopiesKeepStreamOrder) {
  const DeviceWords device(1000);
  const Stream stream;
  const Words source = Pattern(1000);
  Words result(1000);
  CU(cuMemcpyHtoDAsync(device, source.data(), device.bytes(), stream));
  CU(Add(device, 1000, 3, stream));
  CU(cuMemcpyDtoHAsync(result.data(), device, device.bytes(), stream));
  CU(cuStreamSynchronize(stream));
  EXPECT_EQ(result, Plus(source, 3));
}

TEST_F(CopyTest, WithinTheDevice) {
  const DeviceWords device(Words{1, 2, 0, 0, 0, 0});
  const Stream stream(CU_STREAM_DEFAULT);
  CU(cuMemcpyDtoD(device + 2 * kWord, device, 2 * kWord));
  CU(cuMemcpyDtoDAsync(device + 5 * kWord, device + 3 * kWord, kWord, stream));
  EXPECT_EQ(device.Read(), (Words{1, 2, 1, 2, 0, 2}));
}

TEST_F(CopyTest, UnifiedCopiesTellTheDirectionFromThePointers) {
  constexpr size_t kCount = 300;
  const Stream stream;
  const auto synchronous = [](CUdeviceptr to, CUdeviceptr from) {
    CU(cuMemcpy(to, from, kCount * kWord));
  };
  const auto asynchronous = [&](CUdeviceptr to, CUdeviceptr from) {
    CU(cuMemcpyAsync(to, from, kCount * kWord, stream));
    CU(cuStreamSynchronize(stream));
  };
  const auto check = [&](const auto& copy) {
    const Words source = Pattern(kCount);
    Words result(kCount);
    const DeviceWords device[] = {DeviceWords(kCount), DeviceWords(kCount), DeviceWords(kCount)};
    const PinnedWords pinned[] = {PinnedWords(kCount), PinnedWords(kCount)};
    copy(device[0], AddressOf(source.data()));
    copy(device[1], device[0]);
    copy(AddressOf(pinned[0]), device[1]);
    copy(AddressOf(pinned[1]), AddressOf(pinned[0]));
    copy(device[2], AddressOf(pinned[1]));
    copy(AddressOf(result.data()), device[2]);
    EXPECT_EQ(result, source);
  };
  check(synchronous);
  check(asynchronous);
}

TEST_F(CopyTest, FillsOfEachWidth) {
  const DeviceWords device(5);
  CU(cuMemsetD8(device + 1, 0xab, 2));
  CU(cuMemsetD16(device + kWord + 2, 0x1234, 2));
  CU(cuMemsetD32(device + 3 * kWord, 0xdeadbeef, 1));
  EXPECT_EQ(device.Read(), (Words{0x00abab00, 0x12340000, 0x00001234, 0xdeadbeef, 0}));
}

TEST_F(CopyTest, AsynchronousFillsKeepStreamOrder) {
  const DeviceWords device(2);
  const Stream stream;
  CU(cuMemsetD32Async(device, 0x11223344, 2, stream));
  CU(cuMemsetD16Async(device, 0x5566, 3, stream));
  CU(cuMemsetD8Async(device, 0x77, 1, stream));
  CU(cuStreamSynchronize(stream));
  EXPECT_EQ(device.Read(), (Words{0x55665577, 0x11225566}));
}

TEST_F(CopyTest, RunningPastAnAllocationIsRefusedAtOnce) {
  const DeviceWords device(Pattern(16));
  Words host(2 * kMebibyte);
  const size_t too_many = host.size() * kWord;
  EXPECT_EQ(cuMemcpyHtoD(device, host.data(), too_many), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoHAsync(host.data(), device, too_many, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD8Async(device, 0, too_many, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(device.Read(), Pattern(16));
}

}  // namespace
}  // namespace gpurun::conformance
