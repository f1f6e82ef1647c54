#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "server/softgpu/driver/context.h"

namespace gpurun::softgpu {

struct ThreadState {
  std::vector<Context*> context_stack;
  std::map<uint64_t, std::shared_ptr<Stream>> default_streams;  // By the context's id.
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool in_host_function = false;

  Context* current_context() const {
    return context_stack.empty() ? nullptr : context_stack.back();
  }
};

// Unlike an ordinary thread_local, it stays usable in the destructors that run at exit.
ThreadState& ThisThread();

}  // namespace gpurun::softgpu
