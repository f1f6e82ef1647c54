// Events: what they capture, who waits for them, and the time between them.

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

class EventTest : public CudaTest {
 protected:
  const DeviceWords word_;
  const Stream first_;
  const Stream second_;
  const Event event_;
};

TEST_F(EventTest, IsCompleteUntilRecorded) {
  EXPECT_CU(cuEventQuery(event_));
  EXPECT_CU(cuEventSynchronize(event_));
  EXPECT_CU(cuStreamWaitEvent(first_, event_, 0));
  EXPECT_CU(cuStreamSynchronize(first_));
}

TEST_F(EventTest, CompletesWithTheWorkBeforeIt) {
  Gate gate(first_);
  CU(cuEventRecordWithFlags(event_, first_, CU_EVENT_RECORD_DEFAULT));
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_NOT_READY);
  gate.Open();
  CU(cuEventSynchronize(event_));
  EXPECT_CU(cuEventQuery(event_));
}

TEST_F(EventTest, IgnoresTheWorkAfterIt) {
  CU(cuEventRecord(event_, first_));
  const Gate gate(first_);
  CU(cuEventSynchronize(event_));
  EXPECT_EQ(cuStreamQuery(first_), CUDA_ERROR_NOT_READY);
}

TEST_F(EventTest, RecordingAgainMakesItPendingAgain) {
  CU(cuEventRecord(event_, first_));
  CU(cuEventSynchronize(event_));
  const Gate gate(second_);
  CU(cuEventRecord(event_, second_));
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_NOT_READY);
}

TEST_F(EventTest, AWaitKeepsTheRecordingThatItSaw) {
  const Stream idle;
  Gate gate(first_);
  CU(AppendDigit(word_, 1, first_));
  CU(cuEventRecord(event_, first_));
  CU(cuStreamWaitEvent(second_, event_, 0));
  CU(cuEventRecord(event_, idle));
  CU(AppendDigit(word_, 2, second_));
  EXPECT_EQ(cuStreamQuery(second_), CUDA_ERROR_NOT_READY);
  gate.Open();
  CU(cuStreamSynchronize(second_));
  EXPECT_EQ(word_.Read(), Words{12});
}

TEST_F(EventTest, AWaitOutlivesItsEvent) {
  Gate gate(first_);
  CU(AppendDigit(word_, 1, first_));
  {
    const Event brief(CU_EVENT_DISABLE_TIMING);
    CU(cuEventRecord(brief, first_));
    CU(cuStreamWaitEvent(second_, brief, 0));
  }
  CU(AppendDigit(word_, 2, second_));
  gate.Open();
  CU(cuStreamSynchronize(second_));
  EXPECT_EQ(word_.Read(), Words{12});
}

TEST_F(EventTest, ElapsedTimeIsKnownOnceBothAreComplete) {
  const Event end;
  float milliseconds = 0;
  CU(cuEventRecord(event_, first_));
  CU(cuEventSynchronize(event_));
  Gate gate(first_);
  CU(cuEventRecord(end, first_));
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, event_, end), CUDA_ERROR_NOT_READY);
  gate.Open();
  CU(cuEventSynchronize(end));
  CU(cuEventElapsedTime(&milliseconds, event_, end));
  EXPECT_GT(milliseconds, 0);
}

TEST_F(EventTest, ElapsedTimeNeedsRecordedTimingEvents) {
  const Event unrecorded;
  const Event untimed(CU_EVENT_DISABLE_TIMING);
  float milliseconds = 0;
  CU(cuEventRecord(event_, first_));
  CU(cuEventRecord(untimed, first_));
  CU(cuStreamSynchronize(first_));
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, event_, unrecorded), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, event_, untimed), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(EventTest, InterprocessEventsCannotBeTimed) {
  CUevent event = nullptr;
  EXPECT_EQ(cuEventCreate(&event, CU_EVENT_INTERPROCESS), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace gpurun::conformance
