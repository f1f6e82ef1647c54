// Threads that exchange values or wait for one another.
#include <gtest/gtest.h>

#include <thread>

#include "tests/unit/ptx/test_device.h"

namespace gpurun::ptx {
namespace {

TEST(Shuffle, EveryDirection) {
  TestDevice device;
  EXPECT_EQ(device.Results("shfl.sync.up.b32 %r0, %t, 3, 0, -1;"),
            Tabulate(32, [](uint32_t t) { return t < 3 ? t : t - 3; }));
  EXPECT_EQ(device.Results("shfl.sync.bfly.b32 %t, %t, 5, 31, -1; mov.b32 %r0, %t;"),
            Tabulate(32, [](uint32_t t) { return t ^ 5; }));
  // 0x181F makes segments of 8 lanes.
  EXPECT_EQ(device.Results("shfl.sync.idx.b32 %r0, %t, 10, 0x181F, -1;"),
            Tabulate(32, [](uint32_t t) { return t / 8 * 8 + 2; }));
  EXPECT_EQ(device.Results("shfl.sync.down.b32 %r0|%p0, %t, 2, 0x181F, -1; @!%p0 mov.b32 %r0, 99;"),
            Tabulate(32, [](uint32_t t) { return t % 8 < 6 ? t + 2 : 99; }));
}

// The odd lanes reach the shuffle one turn of the loop after the even ones.
TEST(Shuffle, WaitsForItsMembers) {
  const Words results = TestDevice().Results(R"(
      and.b32 %r1, %t, 1;
    again:
      setp.ne.u32 %p0, %r1, 0;
      @%p0 bra skip;
      shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;
    skip:
      mov.u32 %r1, 0;
      @%p0 bra again;)");
  EXPECT_EQ(results, Tabulate(32, [](uint32_t t) { return t ^ 1; }));
}

TEST(Vote, CountsOnlyMembersThatHaveNotExited) {
  TestDevice device;
  device.launch.block = {8};
  const std::string setup =
      "setp.lt.u32 %p0, %t, 4; selp.b32 %r1, 0x0F, 0xF0, %p0;"
      "setp.lt.u32 %p1, %t, 6;";
  const auto vote = [&](const std::string& kind, const std::string& members) {
    return device.Results(setup + "vote.sync." + kind + ".pred %p2, %p1, " + members +
                          "; selp.b32 %r0, 1, 0, %p2;");
  };
  EXPECT_EQ(device.Results(setup + "vote.sync.ballot.b32 %r0, !%p1, -1;"), Words(8, 0xC0));
  EXPECT_EQ(vote("all", "%r1"), (Words{1, 1, 1, 1, 0, 0, 0, 0}));
  EXPECT_EQ(vote("any", "%r1"), Words(8, 1));
  EXPECT_EQ(vote("uni", "-1"), Words(8, 0));
}

TEST(Collective, MatchReduceAndElect) {
  TestDevice device;
  EXPECT_EQ(device.Results("shr.u32 %r1, %t, 2; match.any.sync.b32 %r0, %r1, -1;"),
            Tabulate(32, [](uint32_t t) { return 0xFU << t / 4 * 4; }));
  EXPECT_EQ(device.Results("match.all.sync.b32 %r0, %t, -1;"), Words(32, 0));
  EXPECT_EQ(device.Results("redux.sync.add.u32 %r0, %t, -1;"), Words(32, 496));
  EXPECT_EQ(device.Results("sub.s32 %r1, %t, 5; redux.sync.min.s32 %r0, %r1, -1;"), Words(32, -5));
  EXPECT_EQ(device.Results("elect.sync _|%p0, -1; selp.b32 %r0, 1, 0, %p0;"),
            Tabulate(32, [](uint32_t t) { return t == 0; }));
}

TEST(Barrier, OfAWarpJoinsLanesInDifferentBranches) {
  const Words results = TestDevice().Results(R"(
      setp.lt.u32 %p0, %t, 16;
      @%p0 bra low;
      st.global.u32 [%mine], %t; bar.warp.sync -1; ld.global.u32 %r0, [%mine+-64];
      bra done;
    low:
      st.global.u32 [%mine], %t; bar.warp.sync -1; ld.global.u32 %r0, [%mine+64];
    done:)");
  EXPECT_EQ(results, Tabulate(32, [](uint32_t t) { return t ^ 16; }));
}

TEST(Barrier, OrdersSharedMemoryInEachBlock) {
  TestDevice device;
  device.launch = {.grid = {3}, .block = {100}, .dynamic_shared_bytes = 400};
  const Words results = device.Results(R"(
      mov.u32 %r1, %tid.x; mov.u32 %r2, cells;
      mad.lo.u32 %r3, %r1, 4, %r2;
      st.shared.u32 [%r3], %t;
      bar.sync 0;
      mad.lo.s32 %r3, %r1, -4, %r2;
      ld.shared.u32 %r0, [%r3+396];)",
                                       ".extern .shared .align 4 .b8 cells[];");
  EXPECT_EQ(results, Tabulate(300, [](uint32_t t) { return t / 100 * 100 + 99 - t % 100; }));
}

TEST(Barrier, ReducesOverThreadsThatHaveNotExited) {
  TestDevice device;
  device.launch.block = {128};
  const std::string setup = "setp.ge.u32 %p0, %t, 70; @%p0 exit; setp.ge.u32 %p1, %t, 10;";
  EXPECT_EQ(device.Results(setup + "bar.red.popc.u32 %r0, 0, %p1;")[0], 60);
  EXPECT_EQ(device.Results(setup + "bar.red.and.pred %p2, 0, %p1; selp.b32 %r0, 1, 0, %p2;")[69],
            0);
  EXPECT_EQ(device.Results(setup + "bar.red.or.pred %p2, 0, %p1; selp.b32 %r0, 1, 0, %p2;")[0], 1);
}

TEST(Barrier, LetsAProducerArriveWithoutWaiting) {
  TestDevice device;
  device.launch.block = {96};
  const Words results = device.Results(R"(
      mov.u32 %r0, 0; shr.u32 %r1, %t, 5;
      setp.eq.u32 %p0, %r1, 0; setp.eq.u32 %p2, %r1, 2;
      @%p0 bar.sync 3, 64;
      @%p0 ld.global.u32 %r0, [%buffer];
      @%p2 st.global.u32 [%buffer], 42;
      @%p2 bar.arrive 3, 64;)");
  EXPECT_EQ(results, Tabulate(96, [](uint32_t t) { return t < 32 ? 42 : 0; }));
}

TEST(Spinning, LanesOfAWarpShareALock) {
  TestDevice device;
  device.launch.block = {64};
  device.Results(R"(
    acquire:
      atom.global.cas.b32 %r0, [%buffer], 0, 1;
      setp.ne.u32 %p0, %r0, 0;
      @%p0 bra acquire;
      ld.global.u32 %r1, [%buffer+4]; add.u32 %r1, %r1, 1; st.global.u32 [%buffer+4], %r1;
      atom.global.exch.b32 %r0, [%buffer], 0;)");
  EXPECT_EQ(device.buffer[1], 64);
}

constexpr char kWaitForFortyThreads[] = R"(
    red.global.add.u32 [%buffer], 1;
  wait:
    ld.acquire.gpu.global.u32 %r0, [%buffer];
    setp.lt.u32 %p0, %r0, 40;
    @%p0 bra wait;)";

TEST(Spinning, BlocksThatFitOnTheDeviceCanWaitForEachOther) {
  TestDevice device;
  device.launch = {.grid = {40}, .multiprocessors = 2};
  EXPECT_EQ(device.Results(kWaitForFortyThreads), Words(40, 40));
}

TEST(Spinning, AllBlocksOfACooperativeLaunchAreResident) {
  TestDevice device;
  device.launch = {.grid = {40}, .cooperative = true};
  EXPECT_EQ(device.Results(kWaitForFortyThreads), Words(40, 40));
}

TEST(Spinning, SeesWhatTheHostWrites) {
  TestDevice device;
  const std::jthread host([&] {
    const std::atomic_ref<uint32_t> counter(device.buffer[0]);
    while (counter != 32) std::this_thread::yield();
    counter = 77;
  });
  EXPECT_EQ(device.Results(kWaitForFortyThreads), Words(32, 77));
}

}  // namespace
}  // namespace gpurun::ptx
