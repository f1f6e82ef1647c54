#include <cstdlib>

#include "proto/abi/nvml_api.h"
#include "tests/unit/softgpu/fixture.h"

namespace gpurun::softgpu {
namespace {

using NvmlTest = DriverTest;

nvmlDevice_t DeviceAt(unsigned index) {
  nvmlDevice_t device = nullptr;
  EXPECT_EQ(nvmlDeviceGetHandleByIndex_v2(index, &device), NVML_SUCCESS);
  return device;
}

TEST_F(NvmlTest, CountsInitsAndShutdowns) {
  InChild("count=3", [] {
    unsigned count = 0;
    EXPECT_EQ(nvmlInit_v2(), NVML_SUCCESS);
    EXPECT_EQ(nvmlInit_v2(), NVML_SUCCESS);
    EXPECT_EQ(nvmlShutdown(), NVML_SUCCESS);
    EXPECT_EQ(nvmlDeviceGetCount_v2(&count), NVML_SUCCESS);
    EXPECT_EQ(count, 3);
    EXPECT_EQ(nvmlShutdown(), NVML_SUCCESS);
    EXPECT_EQ(nvmlDeviceGetCount_v2(&count), NVML_ERROR_UNINITIALIZED);
  });
}

TEST_F(NvmlTest, AgreesWithCudaOnWhichDeviceIsWhich) {
  InChild("count=2", [] {
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    EXPECT_EQ(nvmlInit_v2(), NVML_SUCCESS);
    EXPECT_EQ(nvmlDeviceGetUUID(DeviceAt(1), uuid, 8), NVML_ERROR_INSUFFICIENT_SIZE);
    ASSERT_EQ(nvmlDeviceGetUUID(DeviceAt(1), uuid, sizeof(uuid)), NVML_SUCCESS);
    setenv("CUDA_VISIBLE_DEVICES", uuid, 1);
    UsePrimaryContext();

    char bus_id[16];
    nvmlDevice_t found = nullptr;
    EXPECT_OK(cuDeviceGetPCIBusId(bus_id, sizeof(bus_id), 0));
    EXPECT_EQ(nvmlDeviceGetHandleByPciBusId_v2(bus_id, &found), NVML_SUCCESS);
    EXPECT_EQ(found, DeviceAt(1));

    nvmlMemory_v2_t memory = {};
    EXPECT_EQ(nvmlDeviceGetMemoryInfo_v2(found, &memory), NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    memory.version = nvmlMemory_v2;
    EXPECT_EQ(nvmlDeviceGetMemoryInfo_v2(found, &memory), NVML_SUCCESS);
    EXPECT_EQ(memory.free, FreeBytes());
    EXPECT_EQ(nvmlDeviceGetMemoryInfo_v2(DeviceAt(0), &memory), NVML_SUCCESS);
    EXPECT_EQ(memory.used, 0);
  });
}

TEST_F(NvmlTest, ListsAProcessUntilItIsKilled) {
  const pid_t holder = StartHolding("", 8 * kMebibyte);
  InChild("", [&] {
    EXPECT_EQ(nvmlInit_v2(), NVML_SUCCESS);
    unsigned count = 0;
    nvmlProcessInfo_t process = {};
    EXPECT_EQ(nvmlDeviceGetComputeRunningProcesses_v3(DeviceAt(0), &count, nullptr),
              NVML_ERROR_INSUFFICIENT_SIZE);
    ASSERT_EQ(count, 1);
    EXPECT_EQ(nvmlDeviceGetComputeRunningProcesses_v3(DeviceAt(0), &count, &process), NVML_SUCCESS);
    EXPECT_EQ(process.pid, holder);
    EXPECT_EQ(process.usedGpuMemory, (16 + 8) * kMebibyte);
  });
  Kill(holder);
  InChild("", [] {
    EXPECT_EQ(nvmlInit_v2(), NVML_SUCCESS);
    unsigned count = 0;
    EXPECT_EQ(nvmlDeviceGetComputeRunningProcesses_v3(DeviceAt(0), &count, nullptr), NVML_SUCCESS);
  });
}

}  // namespace
}  // namespace gpurun::softgpu
