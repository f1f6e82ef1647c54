#include "client_cli/process/signals.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

namespace gpurun::cli {
namespace {

constexpr int kWitnessTimeoutMs = 1000;

sigset_t SetOf(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

// All but those that report gpurun's own faults, or its use of a terminal from the background.
sigset_t RelayedSignals() {
  sigset_t set;
  sigfillset(&set);
  for (int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGTTIN, SIGTTOU}) {
    sigdelset(&set, signal);
  }
  return set;
}

void AnswerAsWitness(int socket) {
  for (int signal = 0; recv(socket, &signal, sizeof(signal), 0) > 0;) {
    const sigset_t set = SetOf(signal);
    const timespec at_once{};
    const bool pending = sigtimedwait(&set, nullptr, &at_once) == signal;
    send(socket, &pending, sizeof(pending), MSG_NOSIGNAL);
  }
}

}  // namespace

Result<SignalInbox> SignalInbox::Open() {
  SignalInbox inbox;
  // While SIGCHLD is ignored, the kernel discards the exit status of children.
  struct sigaction default_action = {};
  default_action.sa_handler = SIG_DFL;
  sigaction(SIGCHLD, &default_action, &inbox.inherited_child_action_);

  const sigset_t set = RelayedSignals();
  sigprocmask(SIG_BLOCK, &set, &inbox.inherited_mask_);
  inbox.fd_.Reset(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!inbox.fd_) return SystemError("cannot watch for signals");
  return inbox;
}

std::optional<int> SignalInbox::Next() {
  for (signalfd_siginfo info{}; read(fd_.get(), &info, sizeof(info)) > 0;) {
    // Our own SIGPIPE, after a line that nobody reads, is no business of the command's.
    if (static_cast<pid_t>(info.ssi_pid) != getpid()) return info.ssi_signo;
  }
  return std::nullopt;
}

void SignalInbox::RestoreInherited() const {
  sigaction(SIGCHLD, &inherited_child_action_, nullptr);
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

bool WouldTerminate(int signal) {
  for (int harmless : {SIGCHLD, SIGCONT, SIGTSTP, SIGURG, SIGWINCH}) {
    if (signal == harmless) return false;
  }
  struct sigaction action = {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler != SIG_IGN;
}

void Suspend() {
  const sigset_t set = SetOf(SIGTSTP);
  raise(SIGTSTP);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

GroupWitness::GroupWitness() {
  if (Result<Helper> helper = Helper::Start("signal-witness", AnswerAsWitness)) {
    helper_.emplace(std::move(*helper));
  }
}

bool GroupWitness::AlsoReceived(int signal) {
  if (!helper_) return false;
  bool pending = false;
  pollfd answer{.fd = helper_->socket(), .events = POLLIN};
  if (send(answer.fd, &signal, sizeof(signal), MSG_NOSIGNAL) < 0 ||
      poll(&answer, 1, kWitnessTimeoutMs) <= 0 ||
      recv(answer.fd, &pending, sizeof(pending), 0) <= 0) {
    helper_.reset();  // A late answer would be taken for the next.
  }
  return pending;
}

}  // namespace gpurun::cli
