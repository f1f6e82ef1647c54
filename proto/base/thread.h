// Threads of a library that lives in somebody else's program.
#pragma once

#include <functional>

namespace gpurun {

// Starts a detached thread that takes none of the program's signals.
void StartThread(const char* name, std::function<void()> body);

}  // namespace gpurun
