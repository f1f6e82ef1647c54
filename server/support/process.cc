#include "server/support/process.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace gpurun::support {
namespace {

std::vector<char*> NullTerminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Process>> Process::Start(const Command& command) {
  std::vector<std::string> arguments = command.arguments;
  arguments.insert(arguments.begin(), command.program);
  std::vector<std::string> environment;
  environment.reserve(command.environment.size());
  for (const auto& [name, value] : command.environment) {
    environment.push_back(absl::StrCat(name, "=", value));
  }

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  if (command.our_fd >= 0) {
    posix_spawn_file_actions_adddup2(&files, command.our_fd, command.child_fd);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, std::max(command.child_fd, STDERR_FILENO) + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, command.program.c_str(), &files, &attributes,
                  NullTerminated(arguments).data(), NullTerminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return SystemStatus("cannot start " + command.program.string(), error);
  return std::unique_ptr<Process>(new Process(pid));
}

Process::~Process() {
  if (reaped_) return;
  Kill();
  Wait().IgnoreError();
}

void Process::Kill() {
  const std::lock_guard lock(mutex_);
  if (!reaped_) killpg(pid_, SIGKILL);
}

absl::Status Process::Wait() {
  // WNOWAIT keeps the pid ours until the lock is held.
  siginfo_t end{};
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &end, WEXITED | WNOWAIT));
  Kill();
  const std::lock_guard lock(mutex_);
  waitpid(pid_, nullptr, 0);
  reaped_ = true;

  if (end.si_code != CLD_EXITED) {
    return absl::AbortedError(
        absl::StrCat("was ended by signal ", end.si_status, " (", strsignal(end.si_status), ")"));
  }
  if (end.si_status == 0) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat("exited with status ", end.si_status));
}

}  // namespace gpurun::support
