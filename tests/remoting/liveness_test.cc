// Programs that would deadlock or reorder if one lane, buffer or thread held up another.

#include <random>
#include <thread>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

using LivenessTest = CudaTest;

TEST_F(LivenessTest, BulkCopiesInBothDirectionsNeedNobodyToWait) {
  constexpr size_t kCount = 8 * kMebibyte;  // Far more than sockets buffer.
  const DeviceWords source(Pattern(kCount, 1));
  const DeviceWords target(kCount);
  PinnedWords down(kCount);
  PinnedWords up(kCount);
  up.Write(Pattern(kCount, 2));
  const Stream downloads;
  const Stream uploads;
  CU(cuMemcpyDtoHAsync(down, source, down.bytes(), downloads));
  CU(cuMemcpyHtoDAsync(target, up, up.bytes(), uploads));
  CU(cuCtxSynchronize());
  EXPECT_TRUE(down.Read() == Pattern(kCount, 1));
  EXPECT_TRUE(target.Read() == Pattern(kCount, 2));
}

// The load waits in the driver for the stream, which waits for the client, which needs the
// download.
TEST_F(LivenessTest, AHostFunctionGetsItsDownloadWhileCodeLoads) {
  const DeviceWords word(Words{4});
  PinnedWords pinned;
  const Stream stream;
  const auto append_two = [](void* data) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    uint32_t& value = *static_cast<uint32_t*>(data);
    value = value * 10 + 2;
  };
  for (int round = 0; round < 2; ++round) {
    CU(cuMemcpyDtoHAsync(pinned, word, kWord, stream));
    CU(cuLaunchHostFunc(stream, append_two, pinned.get()));
    CU(cuMemcpyHtoDAsync(word, pinned, kWord, stream));
    CU(AppendDigit(word, 7, stream));
  }
  const Module loaded_meanwhile(kKernelsFatbin);
  CU(cuStreamSynchronize(stream));
  EXPECT_EQ(word.Read(), Words{42727});
}

TEST_F(LivenessTest, AnEventCompletesWhileAnotherStreamsQueueIsFull) {
  const DeviceWords word;
  const Stream held;
  const Stream free;
  const Event event;
  CU(Add(word, 1, 0, held));
  Gate gate(held);
  CU(cuEventRecord(event, free));
  for (int i = 0; i < 1500; ++i) CU(Add(word, 1, 1, held));
  CU(cuEventSynchronize(event));
  gate.Open();
  CU(cuStreamSynchronize(held));
  EXPECT_EQ(word.Read(), Words{1500});
}

// As at exit, when the runtime ends its context while another thread still uses it.
TEST(EndOfContextTest, CallsInFlightFailCleanly) {
  UsePrimaryContext();
  const Words pageable = Pattern(4 * kMebibyte);
  for (int round = 0; round < 10; ++round) {
    CUcontext context = nullptr;
    CUdeviceptr device = 0;
    void* pinned = nullptr;
    const size_t size = pageable.size() * kWord;
    CU(cuCtxCreate(&context, nullptr, 0, 0));
    CU(cuMemAlloc(&device, size));
    CU(cuMemAllocHost(&pinned, size));
    std::atomic<int> copies = 0;
    CUresult last = CUDA_SUCCESS;
    std::thread copier([&] {
      const void* source = round % 2 == 0 ? pinned : pageable.data();
      EXPECT_CU(cuCtxSetCurrent(context));
      while ((last = cuMemcpyHtoD(device, source, size)) == CUDA_SUCCESS) ++copies;
    });
    EXPECT_TRUE(Eventually([&] { return copies > 0; }));
    EXPECT_CU(cuCtxDestroy(context));
    copier.join();
    EXPECT_EQ(last, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  }
}

// Random copies, kernels and host functions over streams that events chain into one order, beside
// the same steps on plain vectors.
class RandomProgram : public CudaTest, public testing::WithParamInterface<int> {
 protected:
  static constexpr uint32_t kCount = 70'000;  // More than one chunk.

  struct Increment {
    uint32_t* words;
    uint32_t count;
    static void Run(void* data) {
      const std::unique_ptr<Increment> self(static_cast<Increment*>(data));
      for (uint32_t i = 0; i < self->count; ++i) ++self->words[i];
    }
  };

  uint32_t Below(uint32_t bound) { return random_() % bound; }

  CUstream NextStream() {
    const std::array<CUstream, 3> streams = {nullptr, blocking_, non_blocking_};
    CUstream next = streams[Below(3)];
    CU(cuEventRecord(event_, stream_));
    CU(cuStreamWaitEvent(next, event_, 0));
    return next;
  }

  void Step() {
    if (Below(3) == 0) stream_ = NextStream();
    const uint32_t count = 1 + Below(Below(8) == 0 ? kCount : 100);
    const uint32_t at = Below(std::min(200U, kCount - count + 1));
    const uint32_t which = Below(pinned_.size());
    uint32_t* host = pinned_[which].get() + at;
    uint32_t* host_model = pinned_model_[which].data() + at;
    const auto increment = [&](uint32_t* words) {
      std::for_each_n(words, count, [](uint32_t& word) { ++word; });
    };
    switch (Below(6)) {
      case 0:
        CU(cuMemcpyHtoDAsync(device_, host, count * kWord, stream_));
        std::copy_n(host_model, count, device_model_.data());
        break;
      case 1:
        CU(cuMemcpyDtoHAsync(host, device_, count * kWord, stream_));
        std::copy_n(device_model_.data(), count, host_model);
        break;
      case 2:
        CU(cuLaunchHostFunc(stream_, Increment::Run, new Increment{host, count}));
        increment(host_model);
        break;
      case 3:  // Kernels never reach the first buffer, and each of the others in its own way.
        if (which == 2) {
          CU(Launch(add_as_described_, {count / 256 + 1, 256, 0, stream_},
                    Addition{host, count, 1}));
        } else {
          CU(Add(which == 0 ? device_.get() : AddressOf(host), count, 1, stream_));
        }
        increment(which == 0 ? device_model_.data() : host_model);
        break;
      case 4:
        CU(cuMemsetD32Async(device_ + at * kWord, at, count, stream_));
        std::fill_n(device_model_.data() + at, count, at);
        break;
      default:
        if (Below(4) != 0) break;
        CU(cuStreamSynchronize(stream_));
        ASSERT_TRUE(pinned_[which].Read() == pinned_model_[which]);
        increment(host);
        increment(host_model);
    }
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  const DeviceWords device_{kCount};
  Words device_model_ = Words(kCount);
  std::array<PinnedWords, 3> pinned_ = {PinnedWords(kCount), PinnedWords(kCount),
                                        PinnedWords(kCount)};
  std::array<Words, 3> pinned_model_ = {Words(kCount), Words(kCount), Words(kCount)};
  const CUfunction add_as_described_ = module_.Function("AddAsDescribed");
  const Stream blocking_{CU_STREAM_DEFAULT};
  const Stream non_blocking_;
  const Event event_;
  CUstream stream_ = nullptr;
};

TEST_P(RandomProgram, LeavesTheMemoryThatItsOrderImplies) {
  for (int step = 0; step < 500 && !HasFailure(); ++step) Step();
  CU(cuCtxSynchronize());
  EXPECT_TRUE(device_.Read() == device_model_);
  for (size_t i = 0; i < pinned_.size(); ++i)
    EXPECT_TRUE(pinned_[i].Read() == pinned_model_[i]) << i;
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProgram, testing::Range(0, 8));

}  // namespace
}  // namespace gpurun::conformance
