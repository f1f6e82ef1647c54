#include "server/probe/report.h"

#include <nlohmann/json.hpp>

namespace gpurun::probe {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, index, uuid, name, pci_bus_id, compute_capability,
                                   memory_bytes, context_bytes, nvml_knows_our_pids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, gpus, skipped, cuda_version, error, machine_has_no_gpu,
                                   driver_output)

std::string EncodeReport(const Report& report) {
  return nlohmann::json(report).dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

Result<Report> DecodeReport(const std::string& text) {
  try {
    return nlohmann::json::parse(text).get<Report>();
  } catch (const nlohmann::json::exception& error) {
    return Error{std::string("cannot read the report of gpurun-probe: ") + error.what()};
  }
}

}  // namespace gpurun::probe
