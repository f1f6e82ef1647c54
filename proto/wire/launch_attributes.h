// Launch attributes, between cuda.h's union and the wire.
#pragma once

#include <optional>

#include "proto/wire/types.h"

namespace gpurun::wire {

// Both give nothing for an attribute that is unknown or holds a handle.
std::optional<LaunchAttribute> ToWire(const CUlaunchAttribute& attribute);
std::optional<CUlaunchAttribute> FromWire(const LaunchAttribute& attribute);

}  // namespace gpurun::wire
