#include "client_cli/run/stats.h"

#include <array>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

namespace gpurun::cli {
namespace {

using wire::ProcessStats;

constexpr int kReportVersion = 1;

struct Counter {
  const char* name;
  uint64_t ProcessStats::*field;
};

constexpr auto kCounters = std::to_array<Counter>({
    {"calls", &ProcessStats::calls},
    {"round_trips", &ProcessStats::round_trips},
    {"bytes_sent", &ProcessStats::bytes_sent},
    {"bytes_received", &ProcessStats::bytes_received},
    {"images_uploaded", &ProcessStats::images_uploaded},
    {"image_bytes_uploaded", &ProcessStats::image_bytes_uploaded},
});

}  // namespace

RunStats CollectStats(const std::filesystem::path& run_dir) {
  RunStats stats;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(run_dir, ignored)) {
    if (entry.path().extension() != ".stats") continue;
    ProcessStats process;
    std::ifstream file(entry.path(), std::ios::binary);
    if (!file.read(reinterpret_cast<char*>(&process), sizeof(process))) continue;
    if (process.version != ProcessStats::kVersion) continue;

    ++stats.processes;
    for (const Counter& counter : kCounters) stats.total.*counter.field += process.*counter.field;
    stats.total.server_lost |= process.server_lost;
    stats.total.server_incompatible |= process.server_incompatible;
    if (process.transport.front() != '\0') stats.total.transport = process.transport;
  }
  return stats;
}

std::string StatsAsJson(const RunStats& stats) {
  const auto& transport = stats.total.transport;
  const std::string transport_name(transport.data(), strnlen(transport.data(), transport.size()));
  nlohmann::ordered_json json = {
      {"version", kReportVersion},
      {"transport", transport_name.empty() ? "none" : transport_name},
      {"processes", stats.processes},
      {"server_lost", stats.total.server_lost != 0},
  };
  for (const Counter& counter : kCounters) json[counter.name] = stats.total.*counter.field;
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace gpurun::cli
