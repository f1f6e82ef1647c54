// Random values that are fit to be secrets.
#pragma once

#include <string>

#include "proto/base/bytes.h"
#include "server/support/status.h"

namespace gpurun::daemon {

absl::Status FillRandom(MutableBytes buffer);

// Two digits for each byte.
absl::StatusOr<std::string> RandomHex(size_t bytes);

}  // namespace gpurun::daemon
