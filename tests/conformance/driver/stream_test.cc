// Streams, and the order of work among them.

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

class StreamTest : public CudaTest {
 protected:
  // Holds `first` back, queues a digit on each stream, and gives the digits in the order they ran.
  uint32_t OrderWithFirstHeld(CUstream first, CUstream second) {
    const DeviceWords word;
    Gate gate(first);
    CU(AppendDigit(word, 1, first));
    CU(AppendDigit(word, 2, second));
    gate.Open();
    CU(cuCtxSynchronize());
    return word.Read()[0];
  }

  // CUDA permits rather than promises this, but programs rely on it to overlap copies and kernels.
  void ExpectToOvertake(CUstream held, CUstream free) {
    const DeviceWords word;
    const PinnedWords result;
    const Gate gate(held);
    CU(AppendDigit(word, 2, free));
    CU(cuMemcpyDtoHAsync(result, word, kWord, free));
    CU(cuStreamSynchronize(free));
    EXPECT_EQ(result.Read(), Words{2});
    EXPECT_EQ(cuStreamQuery(held), CUDA_ERROR_NOT_READY);
  }

  const Stream blocking_{CU_STREAM_DEFAULT};
  const Stream non_blocking_{CU_STREAM_NON_BLOCKING};
};

TEST_F(StreamTest, RemembersFlagsAndContext) {
  unsigned flags = 0;
  CUcontext context = nullptr;
  CU(cuStreamGetFlags(non_blocking_, &flags));
  EXPECT_EQ(flags, CU_STREAM_NON_BLOCKING);
  CU(cuStreamGetFlags(blocking_, &flags));
  EXPECT_EQ(flags, CU_STREAM_DEFAULT);
  for (CUstream stream : {blocking_.get(), CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    CU(cuStreamGetCtx(stream, &context));
    EXPECT_EQ(context, context_);
  }
}

TEST_F(StreamTest, PriorityIsClampedToTheRange) {
  int least = 0;
  int greatest = 0;
  CU(cuCtxGetStreamPriorityRange(&least, &greatest));
  EXPECT_LE(greatest, least);
  for (auto [asked, given] : {std::pair{greatest - 100, greatest}, {least + 100, least}}) {
    CUstream stream = nullptr;
    int priority = 1;
    CU(cuStreamCreateWithPriority(&stream, 0, asked));
    CU(cuStreamGetPriority(stream, &priority));
    EXPECT_EQ(priority, given);
    CU(cuStreamDestroy(stream));
  }
}

TEST_F(StreamTest, RunsItsWorkInOrder) {
  EXPECT_EQ(OrderWithFirstHeld(non_blocking_, non_blocking_), 12U);
}

TEST_F(StreamTest, LegacyStreamAndBlockingStreamsWaitForEachOther) {
  EXPECT_EQ(OrderWithFirstHeld(blocking_, nullptr), 12U);
  EXPECT_EQ(OrderWithFirstHeld(CU_STREAM_LEGACY, blocking_), 12U);
}

TEST_F(StreamTest, LegacyStreamAndPerThreadStreamWaitForEachOther) {
  EXPECT_EQ(OrderWithFirstHeld(CU_STREAM_PER_THREAD, nullptr), 12U);
  EXPECT_EQ(OrderWithFirstHeld(nullptr, CU_STREAM_PER_THREAD), 12U);
}

TEST_F(StreamTest, NonBlockingStreamAndLegacyStreamIgnoreEachOther) {
  ExpectToOvertake(nullptr, non_blocking_);
  ExpectToOvertake(non_blocking_, nullptr);
}

TEST_F(StreamTest, PerThreadStreamIgnoresOtherBlockingStreams) {
  ExpectToOvertake(blocking_, CU_STREAM_PER_THREAD);
}

TEST_F(StreamTest, QueryFollowsTheWork) {
  CU(cuStreamQuery(non_blocking_));
  Gate gate(non_blocking_);
  EXPECT_EQ(cuStreamQuery(non_blocking_), CUDA_ERROR_NOT_READY);
  gate.Open();
  EXPECT_TRUE(Eventually([&] { return cuStreamQuery(non_blocking_) == CUDA_SUCCESS; }));
}

TEST_F(StreamTest, WorkOutlivesItsStream) {
  const DeviceWords word;
  const PinnedWords result;
  CUstream stream = nullptr;
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  Gate gate(stream);
  CU(AppendDigit(word, 7, stream));
  CU(cuMemcpyDtoHAsync(result, word, kWord, stream));
  CU(cuStreamDestroy(stream));
  gate.Open();
  CU(cuCtxSynchronize());
  EXPECT_EQ(result.Read(), Words{7});
}

TEST_F(StreamTest, HostFunctionsRunInOrderWithNoFurtherCall) {
  std::atomic<uint32_t> digits = 0;
  static constexpr auto kAppend = [](void* user, uint32_t digit) {
    auto& word = *static_cast<std::atomic<uint32_t>*>(user);
    word = word * 10 + digit;
  };
  const CUhostFn append_one = [](void* user) { kAppend(user, 1); };
  const CUhostFn append_two = [](void* user) { kAppend(user, 2); };
  for (CUhostFn function : {append_one, append_two, append_one}) {
    CU(cuLaunchHostFunc(blocking_, function, &digits));
  }
  EXPECT_TRUE(Eventually([&] { return digits == 121; }));
  CU(cuStreamSynchronize(blocking_));
}

TEST_F(StreamTest, IsNotCapturingUnlessAsked) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  CU(cuStreamIsCapturing(blocking_, &status));
  EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_NONE);
  status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  CU(cuStreamGetCaptureInfo(nullptr, &status, nullptr, nullptr, nullptr, nullptr, nullptr));
  EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_NONE);
}

}  // namespace
}  // namespace gpurun::conformance
