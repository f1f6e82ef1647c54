// What the processes on one simulated machine share: device memory and the compute engines.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "proto/base/result.h"
#include "proto/base/unique_fd.h"
#include "server/softgpu/device/config.h"
#include "server/softgpu/device/engine.h"

namespace gpurun::softgpu {

struct ProcessUse {
  pid_t pid;
  uint64_t bytes;
};

// A view of the state file. Each process that joins holds a file lock on its own entry, which the
// kernel drops however the process ends; entries without a lock do not count. Devices are named by
// their index in the machine. Not thread-safe.
class Machine {
 public:
  static Result<std::unique_ptr<Machine>> Open(const Config& config);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  std::vector<ProcessUse> Processes(int device) const;
  uint64_t UsedMemory(int device) const;
  // The percentage of the last sample period in which a kernel ran.
  unsigned Utilization(int device) const;

  // Must precede the calls below.
  Result<> Join();

  // Returns false if the device has less than `bytes` free.
  bool TakeMemory(int device, uint64_t bytes);
  void ReturnMemory(int device, uint64_t bytes);
  // Processes() lists a process while it has a context or holds memory.
  void AddContexts(int device, int count);
  Engine MakeEngine(int device);

 private:
  struct File;

  Machine(Config config, UniqueFd fd, File* file);
  bool IsAlive(int entry) const;

  const Config config_;
  const UniqueFd fd_;
  File* const file_;
  int own_entry_ = 0;
};

}  // namespace gpurun::softgpu
