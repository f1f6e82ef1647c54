// Forked copies of gpurun that each do one job beside the command.
#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string_view>

#include "proto/base/result.h"
#include "proto/base/unique_fd.h"

namespace gpurun::cli {

// Call first in main(). Keeps gpurun's own descriptors off the numbers of any closed standard
// streams, and notes where the command line lies in memory, so that helpers can retitle themselves.
void PrepareForHelpers(std::span<char*> arguments);

class Helper {
 public:
  // Forks a process that runs `body` and exits. The two share a packet socket, whose end tells the
  // helper that its parent has gone. It shows in `ps` as `title`, inherits the signal mask, and has
  // no standard input or output. The caller must have only one thread.
  static Result<Helper> Start(std::string_view title, const std::function<void(int socket)>& body);

  Helper(Helper&&) = default;
  // Kills the helper if it still runs, and reaps it.
  ~Helper();

  int socket() const { return socket_.get(); }

 private:
  Helper(pid_t pid, UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}

  pid_t pid_;
  UniqueFd socket_;
};

}  // namespace gpurun::cli
