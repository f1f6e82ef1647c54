#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/support/status.h"

namespace gpurun::support {

using Environment = std::map<std::string, std::string>;

// A child in a session of its own, with default signal handling. It reads /dev/null, writes to our
// stderr, and inherits nothing that Command does not name.
class Process {
 public:
  struct Command {
    std::filesystem::path program;
    std::vector<std::string> arguments;
    Environment environment;
    int our_fd = -1;  // The child finds this descriptor as `child_fd`.
    int child_fd = -1;
  };

  static absl::StatusOr<std::unique_ptr<Process>> Start(const Command& command);

  // Kills the child and waits for it, unless Wait has returned.
  ~Process();

  pid_t pid() const { return pid_; }

  // Sends SIGKILL to the child's process group. Any thread may call it, at any time.
  void Kill();

  // Blocks until the child has exited, and kills what is left of its group. The error tells how it
  // ended: "exited with status 1". To be called once.
  absl::Status Wait();

 private:
  explicit Process(pid_t pid) : pid_(pid) {}

  const pid_t pid_;
  std::mutex mutex_;
  bool reaped_ = false;  // From then on the pid may be another process's.
};

}  // namespace gpurun::support
