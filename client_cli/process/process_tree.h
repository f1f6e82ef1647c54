#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

namespace gpurun::cli {

// A process and its descendants. One that has been seen stays a member when its parent ends.
class ProcessTree {
 public:
  // `root` is a child of this process that has not been reaped.
  explicit ProcessTree(pid_t root);

  // Adds new children and forgets the members that have ended.
  void Refresh();

  bool empty() const { return start_times_.empty(); }

  // The root's owner signals the root, which works even without /proc.
  void SignalDescendants(int signal) const;

 private:
  pid_t root_;
  // The start time tells a member from a later process with its id.
  std::map<pid_t, uint64_t> start_times_;
};

}  // namespace gpurun::cli
