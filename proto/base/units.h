// Sizes as people type and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/base/result.h"

namespace gpurun {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// Reads "4GiB", "4 GiB", "4G", "1.5gb", "512MiB" or "100B". A bare number is MiB. Every unit is a
// power of 1024, as on a GPU's data sheet.
Result<uint64_t> ParseSize(std::string_view text);

// "512 MiB", "1.5 GiB".
std::string FormatSize(uint64_t bytes);

}  // namespace gpurun
