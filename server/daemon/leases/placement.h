// Which GPUs a request gets.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "server/probe/report.h"
#include "server/store/records.h"

namespace gpurun::daemon {

// What a request asks of the GPUs. Either of share and memory implies the other; with neither, it
// asks for whole GPUs.
struct Demand {
  uint32_t num_gpus = 1;
  std::optional<uint32_t> share;  // In millionths.
  std::optional<uint64_t> memory_bytes;
};

// Rounds down, so that N shares of 1/N fit one GPU.
absl::StatusOr<uint32_t> ShareFromFraction(double fraction);

inline double FractionFromShare(uint64_t share) {
  return static_cast<double>(share) / store::kWholeShare;
}

// OutOfRange, naming the limit, if the demand could not be met even with every GPU idle.
absl::Status CheckPossible(const Demand& demand, std::span<const probe::Gpu> gpus);

// Takes the fullest GPUs that have room, so that whole ones stay free, and returns them in the
// order of `gpus`. Nothing if too few have room.
std::optional<std::vector<store::Slice>> Place(const Demand& demand,
                                               std::span<const probe::Gpu> gpus,
                                               std::span<const store::LeaseRecord> leases);

}  // namespace gpurun::daemon
