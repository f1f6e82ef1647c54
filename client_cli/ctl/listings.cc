#include "client_cli/ctl/listings.h"

#include <absl/strings/str_format.h>
#include <absl/time/time.h>

#include <nlohmann/json.hpp>

#include "client_cli/ctl/table.h"
#include "proto/base/units.h"

namespace gpurun::cli {
namespace {

using Json = nlohmann::ordered_json;
constexpr Table::Align kRight = Table::Align::kRight;

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string FormatShare(double share) { return absl::StrFormat("%.4g%%", 100 * share); }

// The clocks of client and server may differ a little.
std::string FormatAge(absl::Duration age) {
  if (age < absl::Seconds(1)) return "0s";
  return absl::FormatDuration(absl::Trunc(age, absl::Seconds(1)));
}

const char* StateName(v1::Lease::State state) {
  switch (state) {
    case v1::Lease::STATE_ACTIVE:
      return "active";
    case v1::Lease::STATE_ENDING:
      return "ending";
    default:
      return "unknown";
  }
}

Json ToJson(const v1::Gpu& gpu) {
  return {
      {"server", gpu.server()},
      {"index", gpu.index()},
      {"uuid", gpu.uuid()},
      {"name", gpu.name()},
      {"pci_bus_id", gpu.pci_bus_id()},
      {"compute_capability", gpu.compute_capability()},
      {"memory_bytes", gpu.memory_bytes()},
      {"memory_leased_bytes", gpu.memory_leased_bytes()},
      {"memory_used_bytes", gpu.memory_used_bytes()},
      {"context_bytes", gpu.context_bytes()},
      {"share_leased", gpu.share_leased()},
      {"leases", gpu.leases()},
  };
}

Json ToJson(const v1::LeasedGpu& gpu) {
  return {
      {"server", gpu.server()},
      {"index", gpu.index()},
      {"uuid", gpu.uuid()},
      {"name", gpu.name()},
      {"share", gpu.share()},
      {"memory_limit_bytes", gpu.memory_limit_bytes()},
      {"memory_used_bytes", gpu.memory_used_bytes()},
  };
}

Json ToJson(const v1::Lease& lease) {
  Json gpus = Json::array();
  for (const v1::LeasedGpu& gpu : lease.gpus()) gpus.push_back(ToJson(gpu));
  const absl::Time granted = absl::FromUnixMillis(lease.granted_unix_ms());
  return {
      {"id", lease.id()},
      {"name", lease.name()},
      {"tenant", lease.tenant()},
      {"state", StateName(lease.state())},
      {"client", lease.client()},
      {"processes", lease.processes()},
      {"granted_at", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", granted, absl::UTCTimeZone())},
      {"max_time_ms", lease.has_max_time_ms() ? Json(lease.max_time_ms()) : Json()},
      {"gpus", gpus},
  };
}

template <typename Items>
std::string DumpAll(const Items& items) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(ToJson(item));
  return Dump(array);
}

}  // namespace

std::string GpusAsTable(const v1::ListGpusResponse& listing) {
  Table table({{"SERVER"},
               {"GPU", kRight},
               {"NAME"},
               {"MEMORY", kRight},
               {"LEASED", kRight},
               {"USED", kRight},
               {"SHARE FREE", kRight},
               {"LEASES", kRight}});
  for (const v1::Gpu& gpu : listing.gpus()) {
    table.AddRow({gpu.server(), std::to_string(gpu.index()), gpu.name(),
                  FormatSize(gpu.memory_bytes()), FormatSize(gpu.memory_leased_bytes()),
                  FormatSize(gpu.memory_used_bytes()), FormatShare(1 - gpu.share_leased()),
                  std::to_string(gpu.leases())});
  }
  return table.ToString();
}

std::string GpusAsJson(const v1::ListGpusResponse& listing) { return DumpAll(listing.gpus()); }

// A lease has one row for each of its GPUs.
std::string LeasesAsTable(const v1::ListLeasesResponse& listing,
                          std::chrono::system_clock::time_point now) {
  Table table({{"ID"},
               {"NAME"},
               {"TENANT"},
               {"STATE"},
               {"GPU"},
               {"SHARE", kRight},
               {"USED", kRight},
               {"LIMIT", kRight},
               {"PROCESSES", kRight},
               {"AGE", kRight}});
  for (const v1::Lease& lease : listing.leases()) {
    const auto age = absl::FromChrono(now) - absl::FromUnixMillis(lease.granted_unix_ms());
    for (const v1::LeasedGpu& gpu : lease.gpus()) {
      table.AddRow({lease.id(), lease.name(), lease.tenant(), StateName(lease.state()),
                    gpu.server() + '/' + std::to_string(gpu.index()), FormatShare(gpu.share()),
                    FormatSize(gpu.memory_used_bytes()), FormatSize(gpu.memory_limit_bytes()),
                    std::to_string(lease.processes()), FormatAge(age)});
    }
  }
  return table.ToString();
}

std::string LeasesAsJson(const v1::ListLeasesResponse& listing) {
  return DumpAll(listing.leases());
}

}  // namespace gpurun::cli
