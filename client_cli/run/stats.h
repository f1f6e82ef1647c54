// The sum of what a run's processes have reported.
#pragma once

#include <filesystem>
#include <string>

#include "proto/wire/stats.h"

namespace gpurun::cli {

struct RunStats {
  uint32_t processes = 0;  // Those that used CUDA.
  wire::ProcessStats total;
};

// Skips a file that is incomplete or has another format.
RunStats CollectStats(const std::filesystem::path& run_dir);

std::string StatsAsJson(const RunStats& stats);

}  // namespace gpurun::cli
