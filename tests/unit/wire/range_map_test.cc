#include "proto/base/range_map.h"

#include <gtest/gtest.h>

namespace gpurun {
namespace {

class RangeMapTest : public testing::Test {
 protected:
  RangeMapTest() {
    map_.Insert({100, 50}, 'a');
    map_.Insert({150, 50}, 'b');
    map_.Insert({300, 10}, 'c');
  }
  RangeMap<char> map_;
};

TEST_F(RangeMapTest, FindsByAnyInnerAddress) {
  EXPECT_EQ(map_.Find(99), nullptr);
  EXPECT_EQ(map_.Find(149)->value, 'a');
  EXPECT_EQ(map_.Find(150)->value, 'b');
  EXPECT_EQ(map_.Find(200), nullptr);
  EXPECT_EQ(map_.FindOverlap({200, 101})->value, 'c');
  EXPECT_EQ(map_.FindOverlap({200, 100}), nullptr);
}

TEST_F(RangeMapTest, NeighboursCoverTogetherButHoldApart) {
  EXPECT_TRUE(map_.Covers({120, 80}));
  EXPECT_FALSE(map_.Covers({120, 81}));
  EXPECT_EQ(map_.FindAll({120, 31}), nullptr);
  EXPECT_EQ(map_.FindAll({120, 30})->value, 'a');
}

TEST_F(RangeMapTest, ASizeThatWrapsAroundIsHeldByNothing) {
  EXPECT_FALSE(map_.Covers({120, UINT64_MAX - 10}));
  EXPECT_EQ(map_.FindAll({120, UINT64_MAX - 10}), nullptr);
}

}  // namespace
}  // namespace gpurun
