#include "server/probe/survey.h"

#include <unistd.h>

#include <fstream>

#include "tests/unit/daemon/fixtures.h"

namespace gpurun::probe {
namespace {

TEST(Survey, AMissingLibraryMeansNoGpuUnlessTheKernelDriverIsThere) {
  const Report report = Survey("libmissing.so.1", "libmissing.so.1", {});
  EXPECT_EQ(report.machine_has_no_gpu, access("/dev/nvidiactl", F_OK) != 0);
  EXPECT_NE(report.error.find("there is no libmissing.so.1"), std::string::npos) << report.error;
}

TEST(Survey, ADamagedLibraryIsABrokenDriver) {
  const daemon::TempDir folder;
  std::ofstream(folder / "libcuda.so.1") << "half a download";
  const Report report = Survey(folder / "libcuda.so.1", "libmissing.so.1", {});
  EXPECT_FALSE(report.machine_has_no_gpu);
  EXPECT_TRUE(report.error.starts_with("the GPU driver is broken")) << report.error;
}

TEST(Survey, AFailureToStartIsABrokenDriver) {
  setenv("CUINIT_RESULT", "803", 1);  // CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
  const Report report = Survey(FAILING_DRIVER, "libmissing.so.1", {});
  EXPECT_FALSE(report.machine_has_no_gpu);
  EXPECT_NE(report.error.find("(803)"), std::string::npos) << report.error;
}

}  // namespace
}  // namespace gpurun::probe
