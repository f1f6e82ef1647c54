// A copy reads and writes pinned memory when its stream gets there, not when it is queued.

#include <thread>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

constexpr uint32_t kCount = 3000;

class PinnedTest : public CudaTest {
 protected:
  const Words data_ = Pattern(kCount);
  const DeviceWords source_{data_};
  const DeviceWords destination_{kCount};
  PinnedWords pinned_{kCount};
  const Stream stream_;

  void QueueDownload(CUstream stream) {
    CU(cuMemcpyDtoHAsync(pinned_, source_, pinned_.bytes(), stream));
  }
  void QueueUpload(CUstream stream) {
    CU(cuMemcpyHtoDAsync(destination_, pinned_, pinned_.bytes(), stream));
  }
  Words Uploaded() {
    CU(cuCtxSynchronize());
    return destination_.Read();
  }
};

TEST_F(PinnedTest, RemembersItsFlags) {
  const PinnedWords portable(16, CU_MEMHOSTALLOC_PORTABLE);
  unsigned flags = 0;
  CU(cuMemHostGetFlags(&flags, portable));
  EXPECT_TRUE(flags & CU_MEMHOSTALLOC_PORTABLE);
  EXPECT_FALSE(flags & CU_MEMHOSTALLOC_WRITECOMBINED);
  EXPECT_EQ(cuMemHostGetFlags(&flags, &flags), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(PinnedTest, ThePlainAllocatorPinsToo) {
  void* memory = nullptr;
  CU(cuMemAllocHost(&memory, kWord));
  Gate gate(stream_);
  CU(cuMemcpyDtoHAsync(memory, source_, kWord, stream_));
  gate.Open();
  CU(cuStreamSynchronize(stream_));
  EXPECT_EQ(*static_cast<uint32_t*>(memory), data_[0]);
  CU(cuMemFreeHost(memory));
}

TEST_F(PinnedTest, DownloadWaitsForItsTurn) {
  Gate gate(stream_);
  QueueDownload(stream_);
  EXPECT_EQ(cuStreamQuery(stream_), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(pinned_.Read(), Words(kCount));
  gate.Open();
  ASSERT_TRUE(Eventually([&] { return cuStreamQuery(stream_) == CUDA_SUCCESS; }));
  EXPECT_EQ(pinned_.Read(), data_);
}

TEST_F(PinnedTest, DownloadHasLandedWhenALaterEventIsDone) {
  const Event event(CU_EVENT_DISABLE_TIMING);
  QueueDownload(stream_);
  CU(cuEventRecord(event, stream_));
  ASSERT_TRUE(Eventually([&] { return cuEventQuery(event) == CUDA_SUCCESS; }));
  EXPECT_EQ(pinned_.Read(), data_);
}

TEST_F(PinnedTest, DownloadHasLandedWhenADependentStreamIsDone) {
  const Stream other;
  const Event event;
  Gate gate(stream_);
  QueueDownload(stream_);
  CU(cuEventRecord(event, stream_));
  CU(cuStreamWaitEvent(other, event, 0));
  gate.Open();
  CU(cuStreamSynchronize(other));
  EXPECT_EQ(pinned_.Read(), data_);
}

TEST_F(PinnedTest, UploadSeesAnEarlierDownload) {
  QueueDownload(stream_);
  QueueUpload(stream_);
  EXPECT_EQ(Uploaded(), data_);
}

TEST_F(PinnedTest, UploadSeesADownloadOnAStreamThatItWaitsFor) {
  const Stream other;
  const Event event;
  Gate gate(stream_);
  QueueDownload(stream_);
  CU(cuEventRecord(event, stream_));
  CU(cuStreamWaitEvent(other, event, 0));
  QueueUpload(other);
  gate.Open();
  EXPECT_EQ(Uploaded(), data_);
}

TEST_F(PinnedTest, UploadJoinsTheHostsBytesWithADownloads) {
  pinned_.Write(Words(kCount, 9));
  CU(cuMemcpyDtoHAsync(pinned_.get() + 1, source_, kWord, stream_));
  QueueUpload(stream_);
  Words expected(kCount, 9);
  expected[1] = data_[0];
  EXPECT_EQ(Uploaded(), expected);
}

TEST_F(PinnedTest, UploadDoesNotSeeALaterDownload) {
  pinned_.Write(Words(kCount, 9));
  Gate gate(stream_);
  QueueUpload(stream_);
  QueueDownload(stream_);
  gate.Open();
  EXPECT_EQ(Uploaded(), Words(kCount, 9));
  EXPECT_EQ(pinned_.Read(), data_);
}

TEST_F(PinnedTest, HostFunctionSitsBetweenDownloadAndUpload) {
  const CUhostFn add_one = [](void* user) {
    auto& pinned = *static_cast<PinnedWords*>(user);
    pinned.Write(Plus(pinned.Read(), 1));
  };
  QueueDownload(stream_);
  CU(cuLaunchHostFunc(stream_, add_one, &pinned_));
  QueueUpload(stream_);
  EXPECT_EQ(Uploaded(), Plus(data_, 1));
}

TEST_F(PinnedTest, UploadSeesWhatWasWrittenWhileAHostFunctionHeldTheStream) {
  Gate gate(stream_);
  QueueUpload(stream_);
  pinned_.Write(data_);
  gate.Open();
  EXPECT_EQ(Uploaded(), data_);
}

TEST_F(PinnedTest, OneBufferServesRoundAfterRound) {
  const Event copied;
  for (uint32_t round = 0; round < 20; ++round) {
    pinned_.Write(Pattern(kCount, round));
    QueueUpload(stream_);
    CU(Add(destination_, kCount, round, stream_));
    CU(cuMemcpyDtoHAsync(pinned_, destination_, pinned_.bytes(), stream_));
    CU(cuEventRecord(copied, stream_));
    CU(cuEventSynchronize(copied));
    ASSERT_EQ(pinned_.Read(), Plus(Pattern(kCount, round), round));
  }
}

TEST_F(PinnedTest, ASynchronousPageableUploadFirstWaitsForItsStream) {
  const DeviceWords source(Words{7});
  const DeviceWords target;
  PinnedWords landing;
  const uint32_t pageable = 1;
  CU(cuMemcpyDtoHAsync(landing, source, kWord, nullptr));
  CU(cuMemcpyHtoD(target, &pageable, kWord));
  EXPECT_EQ(landing.Read(), Words{7});
}

TEST_F(PinnedTest, SynchronousUploadHasReadItsSourceOnReturn) {
  Gate gate(nullptr);
  pinned_.Write(data_);
  const std::jthread opener([&] { gate.Open(); });
  CU(cuMemcpyHtoD(destination_, pinned_, pinned_.bytes()));
  pinned_.Write(Words(kCount));
  EXPECT_EQ(Uploaded(), data_);
}

}  // namespace
}  // namespace gpurun::conformance
