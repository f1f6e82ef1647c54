// What the interposer keeps for each thread.
#pragma once

#include <unordered_map>
#include <vector>

#include "proto/wire/codec.h"
#include "proto/wire/types.h"

namespace gpurun::interposer {

struct Context;

struct ThreadState {
  std::vector<Context*> context_stack;
  // The thread's own default streams, by the incarnation of their context.
  std::unordered_map<wire::Id, wire::Id> default_streams;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool runs_host_functions = false;

  // Kept between calls only to save allocations.
  std::vector<std::byte> launch_parameters;
  wire::Encoder scratch;

  Context* current() const { return context_stack.empty() ? nullptr : context_stack.back(); }
};

// Unlike a plain thread_local, the main thread's outlives exit handlers, which call CUDA.
ThreadState& ThisThread();

}  // namespace gpurun::interposer
