#pragma once

#include <cstdio>
#include <string>

namespace gpurun::softgpu {

// Tells the user what an error code cannot.
inline void Report(const std::string& message) {
  std::fprintf(stderr, "softgpu: %s\n", message.c_str());
}

}  // namespace gpurun::softgpu
