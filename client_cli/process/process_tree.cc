#include "client_cli/process/process_tree.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gpurun::cli {
namespace {

// Fields of /proc/PID/stat, counted from the one after the name (proc(5)).
constexpr size_t kStateField = 0;
constexpr size_t kParentField = 1;
constexpr size_t kStartTimeField = 19;

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  uint64_t start_time = 0;
};

// Nothing if it has ended.
std::optional<Process> ReadProcess(pid_t pid) {
  std::string text;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), text, '\0');
  const std::vector<std::string> fields =
      absl::StrSplit(text.substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
  Process process{pid};
  if (fields.size() > kStartTimeField && fields[kStateField] != "Z" &&
      absl::SimpleAtoi(fields[kParentField], &process.parent) &&
      absl::SimpleAtoi(fields[kStartTimeField], &process.start_time)) {
    return process;
  }
  return std::nullopt;
}

std::vector<Process> ListProcesses() {
  std::vector<Process> processes;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(entry.path().filename().string(), &pid)) continue;
    if (const std::optional<Process> process = ReadProcess(pid)) processes.push_back(*process);
  }
  return processes;
}

}  // namespace

ProcessTree::ProcessTree(pid_t root) : root_(root) {
  // A /proc of another PID namespace gives these numbers to other processes.
  std::error_code ignored;
  if (std::filesystem::read_symlink("/proc/self", ignored) != std::to_string(getpid())) return;
  if (const std::optional<Process> process = ReadProcess(root)) {
    start_times_[root] = process->start_time;
  }
  Refresh();
}

void ProcessTree::Refresh() {
  std::erase_if(start_times_, [](const auto& member) {
    const std::optional<Process> process = ReadProcess(member.first);
    return !process || process->start_time != member.second;
  });
  const std::vector<Process> processes = ListProcesses();
  for (bool grew = true; std::exchange(grew, false);) {
    for (const Process& process : processes) {
      if (!start_times_.contains(process.parent)) continue;
      grew |= start_times_.emplace(process.pid, process.start_time).second;
    }
  }
}

void ProcessTree::SignalDescendants(int signal) const {
  for (const auto& [pid, start_time] : start_times_) {
    if (pid != root_) kill(pid, signal);
  }
}

}  // namespace gpurun::cli
