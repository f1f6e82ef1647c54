#include "server/daemon/leases/placement.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "proto/base/units.h"

namespace gpurun::daemon {
namespace {

using probe::Gpu;
using store::kWholeShare;
using store::Slice;

// No product overflows on a GPU of less than 16 TiB.
Slice SliceOf(const Gpu& gpu, const Demand& demand) {
  if (!demand.memory_bytes) {
    const uint32_t share = demand.share.value_or(kWholeShare);
    return {gpu.uuid, share, gpu.memory_bytes * share / kWholeShare};
  }
  const uint64_t matching_share =
      std::min(*demand.memory_bytes, gpu.memory_bytes) * kWholeShare / gpu.memory_bytes;
  return {gpu.uuid, demand.share.value_or(std::max<uint64_t>(matching_share, 1)),
          *demand.memory_bytes};
}

absl::Status CheckSize(const Slice& slice, const Gpu& gpu) {
  if (slice.memory_bytes > gpu.memory_bytes) {
    return absl::OutOfRangeError(absl::StrCat("cannot lease ", FormatSize(slice.memory_bytes),
                                              " of a GPU that has ", FormatSize(gpu.memory_bytes),
                                              " of usable memory"));
  }
  if (slice.memory_bytes <= gpu.context_bytes) {
    return absl::OutOfRangeError(absl::StrCat(
        "a share with ", FormatSize(slice.memory_bytes),
        " of memory is too small: a CUDA context alone takes ", FormatSize(gpu.context_bytes)));
  }
  return absl::OkStatus();
}

struct Load {
  uint64_t share = 0;
  uint64_t memory_bytes = 0;
};

}  // namespace

absl::StatusOr<uint32_t> ShareFromFraction(double fraction) {
  // The small addend lifts a product such as 0.29 * 1e6 = 289999.99999999994 to its true value.
  const double share = std::floor(fraction * kWholeShare + 1e-6);
  if (!(share >= 1 && fraction <= 1)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a share must be between 0.000001 and 1, not ", fraction));
  }
  return static_cast<uint32_t>(share);
}

absl::Status CheckPossible(const Demand& demand, std::span<const Gpu> gpus) {
  if (demand.num_gpus > gpus.size()) {
    return absl::OutOfRangeError(
        absl::StrCat("cannot lease ", demand.num_gpus, " GPUs: the server has ", gpus.size()));
  }
  std::vector<const Gpu*> unfit;
  for (const Gpu& gpu : gpus) {
    if (!CheckSize(SliceOf(gpu, demand), gpu).ok()) unfit.push_back(&gpu);
  }
  const size_t fit = gpus.size() - unfit.size();
  if (fit >= demand.num_gpus) return absl::OkStatus();

  const Gpu& largest = **std::ranges::max_element(unfit, {}, &Gpu::memory_bytes);
  absl::Status reason = CheckSize(SliceOf(largest, demand), largest);
  if (fit == 0) return reason;
  return absl::OutOfRangeError(absl::StrCat("the request fits only ", fit, " of the server's ",
                                            gpus.size(), " GPUs: ", reason.message()));
}

std::optional<std::vector<Slice>> Place(const Demand& demand, std::span<const Gpu> gpus,
                                        std::span<const store::LeaseRecord> leases) {
  std::map<std::string, Load> loads;
  for (const store::LeaseRecord& lease : leases) {
    for (const Slice& slice : lease.slices) {
      loads[slice.gpu_uuid].share += slice.share;
      loads[slice.gpu_uuid].memory_bytes += slice.memory_bytes;
    }
  }

  std::vector<const Gpu*> chosen;
  for (const Gpu& gpu : gpus) {
    const Slice slice = SliceOf(gpu, demand);
    const Load& load = loads[gpu.uuid];
    if (CheckSize(slice, gpu).ok() && load.share + slice.share <= kWholeShare &&
        load.memory_bytes + slice.memory_bytes <= gpu.memory_bytes) {
      chosen.push_back(&gpu);
    }
  }
  if (chosen.size() < demand.num_gpus) return std::nullopt;

  std::ranges::stable_sort(chosen, std::greater(),
                           [&](const Gpu* gpu) { return loads[gpu->uuid].share; });
  chosen.resize(demand.num_gpus);
  std::ranges::sort(chosen);
  std::vector<Slice> slices;
  slices.reserve(chosen.size());
  for (const Gpu* gpu : chosen) slices.push_back(SliceOf(*gpu, demand));
  return slices;
}

}  // namespace gpurun::daemon
