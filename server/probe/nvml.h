#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "proto/base/result.h"

namespace gpurun::probe {

// Asks the driver's management library, which needs no context. Thread-safe.
class Nvml {
 public:
  static Result<std::unique_ptr<Nvml>> Open(const std::string& library);
  ~Nvml();

  // The bytes that each process holds on the GPU. Processes for which the driver has no figure are
  // left out, and so are all if the query fails.
  std::map<pid_t, uint64_t> ProcessMemory(const std::string& gpu_uuid) const;

 private:
  struct Functions;
  explicit Nvml(const Functions& functions);

  const std::unique_ptr<const Functions> functions_;
};

}  // namespace gpurun::probe
