// The private gpurund that serves a run for which there is no configuration.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>

#include "client_cli/control/config.h"
#include "proto/base/result.h"
#include "proto/base/unique_fd.h"

namespace gpurun::cli {

class EmbeddedServer {
 public:
  // Keeps its state in `run_dir`. Waits until it is ready, or `cancel_fd` becomes readable.
  static Result<std::unique_ptr<EmbeddedServer>> Start(const std::filesystem::path& run_dir,
                                                       int cancel_fd);

  // Stops the server and waits for it.
  ~EmbeddedServer();

  const Config& config() const { return config_; }
  const std::string& devices() const { return devices_; }  // In words.

 private:
  EmbeddedServer(pid_t pid, UniqueFd line) : pid_(pid), line_(std::move(line)) {}

  Result<> WaitUntilReady(int cancel_fd);

  pid_t pid_;
  UniqueFd line_;  // The server announces itself here, and stops when it ends.
  Config config_;
  std::string devices_;
};

}  // namespace gpurun::cli
