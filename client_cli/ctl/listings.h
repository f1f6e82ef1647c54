// gpuctl's listings, for people and for scripts. Scripts rely on the JSON fields (docs/cli.md), so
// those are named here and do not follow the control API.
#pragma once

#include <chrono>
#include <string>

#include "proto/control/control.pb.h"

namespace gpurun::cli {

std::string GpusAsTable(const v1::ListGpusResponse& listing);
std::string GpusAsJson(const v1::ListGpusResponse& listing);

std::string LeasesAsTable(const v1::ListLeasesResponse& listing,
                          std::chrono::system_clock::time_point now);
std::string LeasesAsJson(const v1::ListLeasesResponse& listing);

}  // namespace gpurun::cli
