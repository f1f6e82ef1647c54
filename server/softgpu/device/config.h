// The simulated machine, as the environment describes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/base/result.h"
#include "proto/base/units.h"
#include "server/softgpu/device/clock.h"

namespace gpurun::softgpu {

inline constexpr int kMaxDevices = 16;
inline constexpr int kCudaVersion = 13000;

enum class Mode : uint8_t { kExecute, kDry };

struct Config {
  Mode mode = Mode::kExecute;
  int count = 1;
  uint64_t memory = 4 * kGiB;
  uint64_t context_bytes = 16 * kMiB;
  int cc_major = 13;
  int cc_minor = 0;
  int multiprocessors = 8;
  // In dry mode, the time for as many threads as the device holds at once.
  Duration wave_time = std::chrono::microseconds(5);
  Duration switch_time = std::chrono::microseconds(100);
  std::string state_path;   // Empty: the devices are private to the process.
  std::string record_path;  // Empty: nothing is recorded.

  int sm() const { return cc_major * 10 + cc_minor; }
};

// Reads "count=2,memory=4GiB,mode=dry". Every key is optional.
Result<Config> ParseConfig(std::string_view text);

// Reads SOFTGPU, SOFTGPU_STATE and SOFTGPU_RECORD.
Result<Config> ConfigFromEnvironment();

}  // namespace gpurun::softgpu
