// Several threads in one context.

#include <mutex>
#include <thread>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

class ThreadTest : public CudaTest {
 protected:
  // Runs `body` on a new thread on which the context is current.
  std::jthread Start(std::function<void()> body) const {
    return std::jthread([this, body = std::move(body)] {
      EXPECT_CU(cuCtxSetCurrent(context_));
      EXPECT_NO_THROW(body());
    });
  }

  // Another thread must get answers, and run a stream of its own, while `wait` is blocked.
  void ExpectProgressDuring(const std::function<CUresult(CUstream, CUevent)>& wait) {
    const DeviceWords word;
    const PinnedWords result;
    const Stream held;
    const Stream free;
    const Event event;
    Gate gate(held);
    CU(cuEventRecord(event, held));
    std::atomic<bool> waited = false;
    const std::jthread waiter = Start([&] {
      EXPECT_CU(wait(held, event));
      waited = true;
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // Lets it get into its wait.

    size_t free_bytes = 0;
    size_t total_bytes = 0;
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    CU(AppendDigit(word, 7, free));
    CU(cuMemcpyDtoHAsync(result, word, kWord, free));
    CU(cuStreamSynchronize(free));
    EXPECT_EQ(result.Read(), Words{7});
    EXPECT_FALSE(waited);
    gate.Open();
  }
};

TEST_F(ThreadTest, TheProgramsOwnLockOrdersWorkOnASharedStream) {
  const DeviceWords word;
  const Stream stream;
  std::mutex mutex;
  std::vector<uint32_t> digits;
  const DeviceWords history(4 * 200);
  const auto take_turns = [&](uint32_t digit) {
    for (int turn = 0; turn < 200; ++turn) {
      const std::lock_guard lock(mutex);
      CU(AppendDigit(word, digit, stream));
      CU(cuMemcpyDtoDAsync(history + digits.size() * kWord, word, kWord, stream));
      digits.push_back(digit);
      std::this_thread::yield();
    }
  };
  std::vector<std::jthread> threads;
  for (uint32_t digit = 1; digit <= 4; ++digit) {
    threads.push_back(Start([&, digit] { take_turns(digit); }));
  }
  threads.clear();
  CU(cuStreamSynchronize(stream));

  Words expected;
  uint32_t value = 0;
  for (uint32_t digit : digits) expected.push_back(value = value * 10 + digit);
  EXPECT_EQ(history.Read(), expected);
}

TEST_F(ThreadTest, WorkOutlivesItsThread) {
  const DeviceWords word;
  for (uint32_t digit = 1; digit <= 3; ++digit) {
    Start([&] { CU(AppendDigit(word, digit, CU_STREAM_PER_THREAD)); }).join();
    CU(AppendDigit(word, 0));
  }
  EXPECT_EQ(word.Read(), Words{102030});
}

TEST_F(ThreadTest, ThreadsAllocateCopyAndComputeAtOnce) {
  const auto work = [this](uint32_t seed) {
    const Stream stream;
    for (uint32_t round = 0; round < 10; ++round) {
      const Words data = Pattern(5000, seed + round);
      const DeviceWords device(data);
      const PinnedWords result(data.size());
      CU(Add(device, data.size(), seed, stream));
      CU(cuMemcpyDtoHAsync(result, device, device.bytes(), stream));
      CU(cuStreamSynchronize(stream));
      ASSERT_EQ(result.Read(), Plus(data, seed));
    }
  };
  std::vector<std::jthread> threads;
  for (uint32_t seed : {100, 200, 300, 400}) threads.push_back(Start([&, seed] { work(seed); }));
}

TEST_F(ThreadTest, WaitingForAStreamStallsNoOtherThread) {
  ExpectProgressDuring([](CUstream stream, CUevent) { return cuStreamSynchronize(stream); });
}

TEST_F(ThreadTest, WaitingForAnEventStallsNoOtherThread) {
  ExpectProgressDuring([](CUstream, CUevent event) { return cuEventSynchronize(event); });
}

TEST_F(ThreadTest, WaitingForTheContextStallsNoOtherThread) {
  ExpectProgressDuring([](CUstream, CUevent) { return cuCtxSynchronize(); });
}

TEST_F(ThreadTest, EachHasItsOwnCaptureMode) {
  const auto exchange = [](CUstreamCaptureMode mode) {
    CU(cuThreadExchangeStreamCaptureMode(&mode));
    return mode;
  };
  EXPECT_EQ(exchange(CU_STREAM_CAPTURE_MODE_RELAXED), CU_STREAM_CAPTURE_MODE_GLOBAL);
  Start([&] {
    EXPECT_EQ(exchange(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), CU_STREAM_CAPTURE_MODE_GLOBAL);
  }).join();
  EXPECT_EQ(exchange(CU_STREAM_CAPTURE_MODE_GLOBAL), CU_STREAM_CAPTURE_MODE_RELAXED);
}

}  // namespace
}  // namespace gpurun::conformance
