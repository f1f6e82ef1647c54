#include "tests/conformance/support/process.h"

#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun::conformance {
namespace {

constexpr char kFreshVariable[] = "CONFORMANCE_FRESH_PROCESS";
constexpr unsigned kFreshProcessSeconds = 60;

// Without GoogleTest's variables, which would shard the one test away or overwrite the report.
std::vector<char*> InheritedEnvironment() {
  std::vector<char*> variables;
  for (char** each = environ; *each != nullptr; ++each) {
    if (!std::string_view(*each).starts_with("GTEST_")) variables.push_back(*each);
  }
  return variables;
}

}  // namespace

bool RanInFreshProcess() {
  if (std::getenv(kFreshVariable) != nullptr) {
    alarm(kFreshProcessSeconds);
    return false;
  }
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string program = "/proc/self/exe";
  std::string filter = std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
  std::string brief = "--gtest_brief=1";
  char* arguments[] = {program.data(), filter.data(), brief.data(), nullptr};
  std::string marker = std::string(kFreshVariable) + "=1";
  std::vector<char*> environment = InheritedEnvironment();
  environment.insert(environment.end(), {marker.data(), nullptr});

  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments, environment.data());
  EXPECT_EQ(error, 0) << "cannot start this program again";
  if (error == 0) {
    EXPECT_EQ(WaitForExit(child), 0) << "the test failed in its own process";
  }
  return true;
}

int WaitForExit(pid_t child) {
  int status = 0;
  EXPECT_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace gpurun::conformance
