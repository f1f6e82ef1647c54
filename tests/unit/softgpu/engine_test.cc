// The tests supply the times, so nothing here depends on a clock.
#include "server/softgpu/device/engine.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace gpurun::softgpu {
namespace {

using namespace std::chrono_literals;

constexpr Time kStart;
constexpr Duration kSwitch = 100us;

// A process that queued endless kernels of one length at the start.
struct Tenant {
  void BookWhatFits(Time now) {
    for (;;) {
      if (remaining == 0ns) remaining = kernel;
      const Duration before = remaining;
      if (!engine.Book(now, engine.booked_until(), remaining)) return;
      work += before - remaining;
    }
  }

  Engine engine;
  Duration kernel;
  Duration remaining{};
  Duration work{};
};

class EngineTest : public testing::Test {
 protected:
  Engine ForProcess(uint8_t process) { return {state_, kStart, process, kSwitch}; }

  EngineState state_{};
};

TEST_F(EngineTest, ALoneProcessLosesNoTimeEvenIfItWakesLate) {
  Tenant tenant{ForProcess(1), 30us};
  for (Time now = kStart; now < kStart + 1s; now += 7ms) tenant.BookWhatFits(now);
  EXPECT_GT(tenant.work, 990ms);
  EXPECT_EQ(tenant.engine.booked_until(), kStart + tenant.work);
}

TEST_F(EngineTest, ALongKernelIsBookedOneSliceAtATime) {
  Engine engine = ForProcess(1);
  Duration remaining = 20ms;
  EXPECT_TRUE(engine.Book(kStart, kStart, remaining));
  EXPECT_FALSE(engine.Book(kStart, kStart, remaining));
  EXPECT_EQ(remaining, 20ms - Engine::kTimeSlice);
}

TEST_F(EngineTest, ASwitchCostsItsTime) {
  Engine first = ForProcess(1);
  Engine second = ForProcess(2);
  Duration first_kernel = 10us;
  Duration second_kernel = 10us;
  ASSERT_TRUE(first.Book(kStart, kStart, first_kernel));
  ASSERT_TRUE(second.Book(kStart, kStart, second_kernel));
  EXPECT_EQ(second.booked_until(), kStart + 20us + kSwitch);
}

TEST_F(EngineTest, ShortAndLongKernelsGetEqualTime) {
  Tenant brief{ForProcess(1), 50us};
  Tenant lengthy{ForProcess(2), 20ms};
  for (Time now = kStart; now < kStart + 1s;
       now = std::min(brief.engine.booked_until(), lengthy.engine.booked_until())) {
    brief.BookWhatFits(now);
    lengthy.BookWhatFits(now);
  }
  const Duration fair = 500ms * Engine::kTimeSlice.count() / (Engine::kTimeSlice + kSwitch).count();
  EXPECT_LT(abs(brief.work - fair), 5ms);
  EXPECT_LT(abs(lengthy.work - fair), 5ms);
}

TEST_F(EngineTest, BusyTimeIsSplitBetweenSamplePeriods) {
  ForProcess(1).AddBusy(kStart + 150ms, kStart + 280ms);
  EXPECT_EQ(state_.BusyIn(0), 50ms);
  EXPECT_EQ(state_.BusyIn(1), 80ms);
  EXPECT_EQ(state_.BusyIn(EngineState::kSamples), 0ms);
}

}  // namespace
}  // namespace gpurun::softgpu
