// Shorthand for passing an absl::Status up. Messages are fit to show a user.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <string>
#include <utility>

#include "proto/base/result.h"

namespace gpurun::support {

// "<what>: <the text for errno>".
inline absl::Status SystemStatus(const std::string& what, int code = errno) {
  return absl::UnavailableError(SystemError(what, code).message);
}

}  // namespace gpurun::support

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define GPURUN_JOIN_TOKENS(a, b) a##b
#define GPURUN_JOIN(a, b) GPURUN_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, expression)                                                  \
  auto GPURUN_JOIN(outcome_, __LINE__) = (expression);                                        \
  if (!GPURUN_JOIN(outcome_, __LINE__).ok()) return GPURUN_JOIN(outcome_, __LINE__).status(); \
  target = *std::move(GPURUN_JOIN(outcome_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
