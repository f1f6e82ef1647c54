#include "server/softgpu/device/config.h"

#include <gtest/gtest.h>

namespace gpurun::softgpu {
namespace {

using namespace std::chrono_literals;

TEST(ConfigTest, ExecutesAtAComputeCapabilityWithOnlyPtxByDefault) {
  const Result<Config> config = ParseConfig("");
  ASSERT_TRUE(config);
  EXPECT_EQ(config->mode, Mode::kExecute);
  EXPECT_EQ(config->sm(), 130);
}

TEST(ConfigTest, DryModeChangesDefaultsButNotEarlierKeys) {
  const Result<Config> config = ParseConfig("memory=1GiB, mode = dry");
  ASSERT_TRUE(config);
  EXPECT_EQ(config->sm(), 90);
  EXPECT_EQ(config->memory, kGiB);
}

TEST(ConfigTest, ReadsEveryKey) {
  const Result<Config> config = ParseConfig("count=2,context=0,cc=12.1,sms=4,kernel=0,switch=3ms");
  ASSERT_TRUE(config);
  EXPECT_EQ(config->count, 2);
  EXPECT_EQ(config->context_bytes, 0);
  EXPECT_EQ(config->sm(), 121);
  EXPECT_EQ(config->multiprocessors, 4);
  EXPECT_EQ(config->wave_time, 0ns);
  EXPECT_EQ(config->switch_time, 3ms);
}

TEST(ConfigTest, AnErrorQuotesTheSetting) {
  for (const std::string setting : {"count=0", "count=17", "count", "mode=wet", "memory=lots",
                                    "cc=9", "kernel=5", "switch=-1us", "colour=red"}) {
    const Result<Config> config = ParseConfig("sms=2," + setting);
    ASSERT_FALSE(config) << setting;
    EXPECT_TRUE(config.error().message.starts_with("bad setting '" + setting + "': "));
  }
}

}  // namespace
}  // namespace gpurun::softgpu
