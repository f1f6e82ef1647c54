#pragma once

#include <filesystem>
#include <optional>

#include "client_cli/run/keeper.h"

namespace gpurun::cli {

// The keeper's work: takes a lease, keeps it alive and gives it back, telling gpurun on `line`.
// Returns when gpurun has finished or gone.
void HoldLease(const RunOptions& options, const std::optional<Config>& config,
               const std::filesystem::path& run_dir, const KeeperLine& line);

}  // namespace gpurun::cli
