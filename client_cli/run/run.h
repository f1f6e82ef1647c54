#pragma once

#include "client_cli/run/options.h"

namespace gpurun::cli {

// Runs the command under a lease and returns gpurun's exit status. It reports failures on stderr.
int Run(const RunOptions& options);

}  // namespace gpurun::cli
