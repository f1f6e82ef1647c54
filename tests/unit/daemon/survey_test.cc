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

TEST(Survey, MeasuresAContextWithAndWithoutNvml) {
  setenv("SOFTGPU", "count=3,memory=1GiB", 1);
  const daemon::TempDir folder;
  setenv("SOFTGPU_STATE", (folder / "devices").c_str(), 1);
  for (const bool has_nvml : {true, false}) {
    const Report report = Survey(SOFTGPU_CUDA, has_nvml ? SOFTGPU_NVML : "libmissing.so.1", {"1"});
    ASSERT_EQ(report.gpus.size(), 1) << report.error;
    EXPECT_EQ(report.gpus[0].index, 1);
    EXPECT_EQ(report.gpus[0].memory_bytes, kGiB);
    EXPECT_EQ(report.gpus[0].context_bytes, 16 * kMiB);
    EXPECT_EQ(report.gpus[0].nvml_knows_our_pids, has_nvml);
  }
  EXPECT_TRUE(Survey(SOFTGPU_CUDA, SOFTGPU_NVML, {"3"}).error.starts_with("'3' names none"));
}

}  // namespace
}  // namespace gpurun::probe
