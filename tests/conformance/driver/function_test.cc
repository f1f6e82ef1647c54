// Kernels' attributes, parameter layouts and occupancy.

#include <algorithm>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

constexpr auto kSharedLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
constexpr int kDefaultShared = 48 * 1024;
constexpr int kLargeShared = 56 * 1024;  // Above the default, and within every GPU's opt-in limit.

class FunctionTest : public CudaTest {
 protected:
  static int Occupancy(CUfunction function, int threads, size_t shared_bytes) {
    int blocks = -1;
    CU(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, shared_bytes));
    return blocks;
  }

  // Runs Reverse at the far end of `shared_bytes` of shared memory.
  static CUresult ReverseWith(CUfunction reverse, unsigned shared_bytes) {
    Words expected = Pattern(64);
    const DeviceWords words(expected);
    const uint32_t offset = shared_bytes / kWord - 64;
    const CUresult result =
        Launch(reverse, {.threads = 64, .shared_bytes = shared_bytes}, words.get(), offset);
    if (result == CUDA_SUCCESS) std::ranges::reverse(expected);
    EXPECT_EQ(words.Read(), expected);
    return result;
  }

  const CUfunction reverse_ = module_.Function("Reverse");
  const Library library_{kKernelsFatbin};
};

TEST_F(FunctionTest, AttributesFollowTheSource) {
  const CUfunction bounded = module_.Function("BoundedReverse");
  EXPECT_EQ(FunctionAttribute(bounded, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK), kBoundedThreads);
  EXPECT_EQ(FunctionAttribute(bounded, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), kBoundedThreads * 4);
  EXPECT_EQ(FunctionAttribute(bounded, kSharedLimit), kDefaultShared - kBoundedThreads * 4);
  EXPECT_GT(FunctionAttribute(bounded, CU_FUNC_ATTRIBUTE_NUM_REGS), 0);
  int threads = 0;
  CU(cuKernelGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                          library_.Kernel("BoundedReverse"), 0));
  EXPECT_EQ(threads, kBoundedThreads);
}

TEST_F(FunctionTest, ParameterLayoutFollowsTheSource) {
  using Place = std::pair<size_t, size_t>;
  const Place expected[] = {{0, 8}, {8, 1}, {16, 8}, {24, 2}, {28, 4}};
  for (size_t index = 0; index < std::size(expected); ++index) {
    Place place;
    CU(cuFuncGetParamInfo(module_.Function("Mixed"), index, &place.first, &place.second));
    EXPECT_EQ(place, expected[index]);
    place = {};
    CU(cuKernelGetParamInfo(library_.Kernel("Mixed"), index, &place.first, &place.second));
    EXPECT_EQ(place, expected[index]);
  }
}

TEST_F(FunctionTest, LaunchesFollowTheSharedMemoryLimitUpAndDown) {
  EXPECT_EQ(ReverseWith(reverse_, kLargeShared), CUDA_ERROR_INVALID_VALUE);
  CU(cuFuncSetAttribute(reverse_, kSharedLimit, kLargeShared));
  EXPECT_EQ(FunctionAttribute(reverse_, kSharedLimit), kLargeShared);
  EXPECT_CU(ReverseWith(reverse_, kLargeShared));
  CU(cuFuncSetAttribute(reverse_, kSharedLimit, kDefaultShared));
  EXPECT_EQ(ReverseWith(reverse_, kLargeShared), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(FunctionTest, BadSettingsAreRefusedAtOnceAndChangeNothing) {
  const int most = DeviceAttribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_EQ(cuFuncSetAttribute(reverse_, kSharedLimit, most + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuFuncSetAttribute(reverse_, CU_FUNC_ATTRIBUTE_NUM_REGS, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(FunctionAttribute(reverse_, kSharedLimit), kDefaultShared);
}

TEST_F(FunctionTest, AKernelsAttributeReachesItsFunctionUntilThatHasItsOwn) {
  const CUkernel kernel = library_.Kernel("Reverse");
  CUfunction function = nullptr;
  CU(cuKernelGetFunction(&function, kernel));
  EXPECT_EQ(FunctionAttribute(function, kSharedLimit), kDefaultShared);

  CU(cuKernelSetAttribute(kSharedLimit, kLargeShared, kernel, 0));
  EXPECT_EQ(FunctionAttribute(function, kSharedLimit), kLargeShared);
  EXPECT_CU(ReverseWith(reinterpret_cast<CUfunction>(kernel), kLargeShared));

  CU(cuFuncSetAttribute(function, kSharedLimit, kLargeShared - 1024));
  CU(cuKernelSetAttribute(kSharedLimit, kLargeShared + 1024, kernel, 0));
  EXPECT_EQ(FunctionAttribute(function, kSharedLimit), kLargeShared - 1024);
  EXPECT_EQ(ReverseWith(function, kLargeShared), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(FunctionTest, ACachePreferenceYieldsToWhatALaunchNeeds) {
  CU(cuFuncSetCacheConfig(reverse_, CU_FUNC_CACHE_PREFER_L1));
  EXPECT_CU(ReverseWith(reverse_, kDefaultShared));
}

TEST_F(FunctionTest, OccupancyKeepsWithinTheMultiprocessor) {
  const int threads = DeviceAttribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  const int shared = DeviceAttribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  EXPECT_EQ(Occupancy(reverse_, 256, 0), threads / 256);
  const int blocks = Occupancy(reverse_, 32, kDefaultShared);
  EXPECT_GE(blocks, 1);
  EXPECT_LE(blocks, shared / kDefaultShared);
  int with_flags = 0;
  CU(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&with_flags, reverse_, 32, kDefaultShared,
                                                          CU_OCCUPANCY_DEFAULT));
  EXPECT_EQ(with_flags, blocks);
}

TEST_F(FunctionTest, OccupancyFollowsTheSharedMemoryLimit) {
  EXPECT_EQ(Occupancy(reverse_, 32, kLargeShared), 0);
  CU(cuFuncSetAttribute(reverse_, kSharedLimit, kLargeShared));
  EXPECT_GE(Occupancy(reverse_, 32, kLargeShared), 1);
}

TEST_F(FunctionTest, AvailableSharedMemoryShrinksWithMoreBlocks) {
  size_t for_one = 0;
  size_t for_eight = 0;
  CU(cuOccupancyAvailableDynamicSMemPerBlock(&for_one, reverse_, 1, 64));
  CU(cuOccupancyAvailableDynamicSMemPerBlock(&for_eight, reverse_, 8, 64));
  EXPECT_GT(for_eight, 0U);
  EXPECT_LT(for_eight, for_one);
}

TEST_F(FunctionTest, ClustersAreNoMoreThanTheirBlocksAllow) {
  if (!DeviceAttribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)) GTEST_SKIP() << "no clusters";
  CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {2, 1, 1};
  const CUlaunchConfig config = {2, 1, 1, 256, 1, 1, 0, nullptr, &cluster, 1};
  int clusters = 0;
  CU(cuOccupancyMaxActiveClusters(&clusters, reverse_, &config));
  EXPECT_GE(clusters, 1);
  EXPECT_LE(2 * clusters, Occupancy(reverse_, 256, 0) *
                              DeviceAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
}

}  // namespace
}  // namespace gpurun::conformance
