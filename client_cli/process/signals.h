// gpurun stands between the command and whoever signals it, and must not be noticed there.
#pragma once

#include <csignal>
#include <optional>

#include "client_cli/process/helper.h"
#include "proto/base/result.h"
#include "proto/base/unique_fd.h"

namespace gpurun::cli {

// Blocks the signals that other processes and the terminal send, and delivers them by a descriptor.
class SignalInbox {
 public:
  static Result<SignalInbox> Open();

  // Readable when Next has a signal.
  int fd() const { return fd_.get(); }
  std::optional<int> Next();

  // In a forked child: puts the mask and the dispositions back as gpurun inherited them.
  void RestoreInherited() const;

 private:
  SignalInbox() = default;

  UniqueFd fd_;
  sigset_t inherited_mask_{};
  struct sigaction inherited_child_action_ = {};
};

// Whether the signal would end this process if it were not blocked.
bool WouldTerminate(int signal);

// Does what SIGTSTP would if it were not blocked, and returns when the process is continued.
void Suspend();

// Tells a signal sent to gpurun alone from one sent to its whole process group, as Ctrl-C, `kill
// %1` and Jupyter's interrupt are, which the command has therefore had too. A signal does not carry
// that fact, so an idle member of the group is asked whether it has one pending. Linux signals the
// youngest member of a group first, so the witness has its signal before gpurun does.
class GroupWitness {
 public:
  // Needs an open SignalInbox, whose mask the witness inherits.
  GroupWitness();

  // Ask once for each signal received. False when in doubt: twice is better than never.
  bool AlsoReceived(int signal);

 private:
  std::optional<Helper> helper_;
};

}  // namespace gpurun::cli
