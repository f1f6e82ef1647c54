#include "server/softgpu/device/identity.h"

#include <gtest/gtest.h>

namespace gpurun::softgpu {
namespace {

using Indices = std::vector<int>;

TEST(IdentityTest, UuidsAreStableAndDifferByDeviceAndMachine) {
  const Config config{.count = 2, .state_path = "/one"};
  EXPECT_EQ(Identities(config)[1].uuid, Identities(config)[1].uuid);
  EXPECT_NE(Identities(config)[0].uuid, Identities(config)[1].uuid);
  EXPECT_NE(Identities(config)[0].uuid, Identities({.state_path = "/two"})[0].uuid);
}

TEST(IdentityTest, TakesEveryFormOfABusId) {
  const Identity device = Identities({})[0];
  for (const char* text : {"0000:41:00.0", "00000000:41:00.0", "0000:41:00", "41:00.0"}) {
    EXPECT_TRUE(device.HasBusId(text)) << text;
  }
  for (const char* text : {"0001:41:00.0", "0000:42:00.0", "0000:41:00.1", "41", ""}) {
    EXPECT_FALSE(device.HasBusId(text)) << text;
  }
}

TEST(IdentityTest, VisibleDevicesFollowsCudasRules) {
  const std::vector<Identity> devices = Identities({.count = 3});
  EXPECT_EQ(VisibleDevices(devices, nullptr), (Indices{0, 1, 2}));
  EXPECT_EQ(VisibleDevices(devices, ""), Indices{});
  EXPECT_EQ(VisibleDevices(devices, "2,0"), (Indices{2, 0}));
  EXPECT_EQ(VisibleDevices(devices, "0,2,-1,1"), (Indices{0, 2}));
  EXPECT_EQ(VisibleDevices(devices, "3,0"), Indices{});
  EXPECT_EQ(VisibleDevices(devices, "1,1"), std::nullopt);
  EXPECT_EQ(VisibleDevices(devices, devices[1].UuidText().c_str()), Indices{1});
  EXPECT_EQ(VisibleDevices(devices, devices[2].UuidText().substr(0, 12).c_str()), Indices{2});
  EXPECT_EQ(VisibleDevices(devices, "GPU-"), Indices{});
}

}  // namespace
}  // namespace gpurun::softgpu
