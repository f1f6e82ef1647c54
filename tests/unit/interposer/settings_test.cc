#include "interposer/code/settings.h"

#include <gtest/gtest.h>

#include <optional>

namespace gpurun::interposer {
namespace {

using Send = Settings::Send;

class SettingsTest : public testing::Test {
 protected:
  // How the change was sent, if at all.
  std::optional<Send> Change(int key, int value, CUresult verdict = CUDA_SUCCESS) {
    std::optional<Send> sent;
    const auto send = [&](Send how) {
      sent = how;
      return verdict;
    };
    EXPECT_EQ(settings_.Change(key, value, send), verdict);
    return sent;
  }

  Settings settings_;
};

TEST_F(SettingsTest, WaitsOnlyForACombinationThatIsNew) {
  EXPECT_EQ(Change(8, 100), Send::kAndWait);
  const uint32_t first = settings_.variant();
  EXPECT_EQ(Change(8, 100), std::nullopt);
  EXPECT_EQ(Change(8, 200), Send::kAndWait);
  EXPECT_NE(settings_.variant(), first);
  EXPECT_EQ(Change(8, 100), Send::kOneWay);
  EXPECT_EQ(settings_.variant(), first);
  EXPECT_EQ(Change(9, 50), Send::kAndWait);
  EXPECT_EQ(Change(8, 200), Send::kAndWait);
}

TEST_F(SettingsTest, ARefusedChangeLeavesNoTrace) {
  Change(8, 100);
  const uint32_t before = settings_.variant();
  for (const int key : {8, 8, 9, 9}) {
    EXPECT_EQ(Change(key, -1, CUDA_ERROR_INVALID_VALUE), Send::kAndWait);
    EXPECT_EQ(settings_.variant(), before);
  }
}

}  // namespace
}  // namespace gpurun::interposer
