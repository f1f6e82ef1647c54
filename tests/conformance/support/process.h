#pragma once

#include <sys/types.h>

namespace gpurun::conformance {

// For a test that needs a driver not yet started, or that ruins its process:
//
//   if (RanInFreshProcess()) return;
//
// Starts this program again for the current test alone, fails the test if that run fails, and
// returns true. In that run it returns false.
bool RanInFreshProcess();

// Waits for a child. Returns its exit status, or 128 plus the signal that ended it.
int WaitForExit(pid_t child);

}  // namespace gpurun::conformance
