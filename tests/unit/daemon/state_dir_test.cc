#include "server/daemon/state_dir.h"

#include <fstream>

#include "tests/unit/daemon/fixtures.h"

namespace gpurun::daemon {
namespace {

namespace fs = std::filesystem;
constexpr auto kPrecondition = absl::StatusCode::kFailedPrecondition;

class StateDirTest : public testing::Test {
 protected:
  absl::Status TryOpen(bool ephemeral = false) { return StateDir::Open(path_, ephemeral).status(); }

  TempDir folder_;
  const fs::path path_ = folder_ / "parent/state";
};

TEST_F(StateDirTest, IsPrivateAndServesOneDaemonAtATime) {
  auto first = StateDir::Open(path_, false).value();
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_all);
  EXPECT_TRUE(Fails(TryOpen(), absl::StatusCode::kUnavailable, "another gpurund"));
  first.reset();
  EXPECT_TRUE(IsOk(TryOpen()));
}

TEST_F(StateDirTest, RefusesAnotherFormat) {
  ASSERT_TRUE(IsOk(TryOpen()));
  std::ofstream(path_ / "format") << "gpurund state 2\n";
  EXPECT_TRUE(Fails(TryOpen(), kPrecondition, "'gpurund state 2'"));
}

TEST_F(StateDirTest, LeavesAStrangersFilesAlone) {
  fs::create_directories(path_ / "run/results");
  EXPECT_TRUE(Fails(TryOpen(), kPrecondition, "not a state folder"));
  EXPECT_TRUE(fs::exists(path_ / "run/results"));
}

TEST_F(StateDirTest, AnEphemeralOneRemovesOnlyWhatItMade) {
  ASSERT_TRUE(IsOk(TryOpen(true)));
  EXPECT_FALSE(fs::exists(path_));

  fs::create_directories(path_ / "notes");
  ASSERT_TRUE(IsOk(TryOpen(true)));
  EXPECT_TRUE(fs::exists(path_ / "notes"));

  ASSERT_TRUE(IsOk(TryOpen()));
  EXPECT_TRUE(Fails(TryOpen(true), kPrecondition, "would delete"));
  EXPECT_TRUE(fs::exists(path_ / "format"));
}

}  // namespace
}  // namespace gpurun::daemon
