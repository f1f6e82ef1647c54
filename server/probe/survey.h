#pragma once

#include <string>
#include <vector>

#include "server/probe/report.h"

namespace gpurun::probe {

// Loads the driver and measures each GPU by making a context on it. `selection` holds indices and
// UUIDs, which may be cut short; if it is empty, every GPU that works is reported.
Report Survey(const std::string& cuda_library, const std::string& nvml_library,
              const std::vector<std::string>& selection);

}  // namespace gpurun::probe
