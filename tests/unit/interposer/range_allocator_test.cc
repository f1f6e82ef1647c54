#include "interposer/memory/range_allocator.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace gpurun::interposer {
namespace {

TEST(RangeAllocatorTest, NeverOverlapsAndLosesNothing) {
  constexpr Range kAll{1000, 100'000};
  std::mt19937 random(3);
  RangeAllocator allocator;
  allocator.Give(kAll);
  std::vector<Range> taken;
  for (int step = 0; step < 3000; ++step) {
    const uint64_t alignment = uint64_t{1} << random() % 8;
    const std::optional<Range> range = allocator.Take(1 + random() % 3000, alignment);
    if (range) {
      ASSERT_TRUE(kAll.Contains(*range));
      ASSERT_EQ(range->start % alignment, 0U);
      for (const Range other : taken) ASSERT_FALSE(other.Overlaps(*range));
      taken.push_back(*range);
    }
    if (!range || random() % 3 == 0) {
      std::swap(taken[random() % taken.size()], taken.back());
      allocator.Give(taken.back());
      taken.pop_back();
    }
  }
  for (const Range range : taken) allocator.Give(range);
  EXPECT_TRUE(allocator.Take(kAll.size, 1));
  EXPECT_FALSE(allocator.Take(1, 1));
}

}  // namespace
}  // namespace gpurun::interposer
