// What every exported function does around its body.
#pragma once

#include <new>
#include <system_error>
#include <type_traits>

#include "interposer/core/call.h"
#include "interposer/core/diagnostics.h"
#include "interposer/core/startup.h"

namespace gpurun::interposer {

enum class Needs { kNothing, kInit, kContext };

struct EntrySite {
  const char* symbol;
  NullStream null_stream = NullStream::kLegacy;
};

// Checks what the call needs, and runs it. No exception reaches the program.
template <Needs kNeeds, typename Body, typename... Arguments>
CUresult RunChecked(NullStream null_stream, Body body, Arguments... arguments) try {
  if constexpr (kNeeds == Needs::kNothing) {
    return body(arguments...);
  } else {
    Client* client = InitialisedClient();
    if (client == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
    ThreadState& thread = ThisThread();
    if (thread.runs_host_functions) return CUDA_ERROR_NOT_PERMITTED;
    Call call(*client, thread, null_stream);
    if constexpr (kNeeds == Needs::kContext) GPURUN_TRY(call.UseCurrentContext());
    return body(call, arguments...);
  }
} catch (const std::bad_alloc&) {
  return CUDA_ERROR_OUT_OF_MEMORY;
} catch (const std::system_error&) {
  return CUDA_ERROR_OPERATING_SYSTEM;
}

template <typename T>
uint64_t TraceWord(T argument) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uint64_t>(argument);
  } else {
    return static_cast<uint64_t>(argument);
  }
}

template <Needs kNeeds, typename Body, typename... Arguments>
CUresult Enter(EntrySite site, Body body, Arguments... arguments) {
  const CUresult status = RunChecked<kNeeds>(site.null_stream, body, arguments...);
  if (GetOptions().trace) [[unlikely]] {
    TraceCall(site.symbol, {TraceWord(arguments)...}, status);
  }
  return status;
}

}  // namespace gpurun::interposer
