#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "proto/base/units.h"
#include "server/probe/report.h"
#include "server/support/status.h"

namespace gpurun::daemon {

class TempDir {
 public:
  TempDir() {
    std::string name = testing::TempDir() + "gpurun-test-XXXXXX";
    EXPECT_NE(mkdtemp(name.data()), nullptr);
    path_ = name;
  }
  TempDir(const TempDir&) = delete;
  ~TempDir() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline probe::Gpu MakeGpu(int index, uint64_t memory_bytes = 4 * kGiB) {
  return {.index = index,
          .uuid = "GPU-" + std::to_string(index),
          .memory_bytes = memory_bytes,
          .context_bytes = 16 * kMiB};
}

inline testing::AssertionResult IsOk(const absl::Status& status) {
  return status.ok() ? testing::AssertionSuccess() : testing::AssertionFailure() << status;
}

inline testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                                      const std::string& words) {
  if (status.code() == code && status.message().find(words) != absl::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status;
}

}  // namespace gpurun::daemon
