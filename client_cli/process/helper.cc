#include "client_cli/process/helper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

namespace gpurun::cli {
namespace {

std::span<char> command_line;

// Without this a helper would look like gpurun itself, to people and to pkill.
void SetTitle(std::string_view title) {
  prctl(PR_SET_NAME, std::string(title).c_str());
  if (command_line.empty()) return;
  std::ranges::fill(command_line, '\0');
  title.copy(command_line.data(), command_line.size() - 1);
}

void CloseInputAndOutput() {
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
}

}  // namespace

void PrepareForHelpers(std::span<char*> arguments) {
  // These close on exec, so the command finds the streams as gpurun did.
  UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  while (null && null.get() <= STDERR_FILENO) null.Reset(fcntl(null.Release(), F_DUPFD_CLOEXEC, 0));

  if (arguments.empty()) return;
  command_line = {arguments.front(), arguments.back() + std::strlen(arguments.back()) + 1};
}

Result<Helper> Helper::Start(std::string_view title, const std::function<void(int)>& body) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError("cannot make a socket pair");
  }
  UniqueFd parent_end(ends[0]);
  const UniqueFd helper_end(ends[1]);

  const pid_t pid = fork();
  if (pid < 0) return SystemError("cannot start a process");
  if (pid > 0) return Helper(pid, std::move(parent_end));

  parent_end.Reset();
  SetTitle(title);
  CloseInputAndOutput();
  body(helper_end.get());
  _exit(0);
}

Helper::~Helper() {
  if (!socket_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

}  // namespace gpurun::cli
