// In its own target, gpurun_image_decompress, so that the interposer needs neither LZ4 nor zstd.
#pragma once

#include <cstdint>
#include <vector>

#include "proto/base/result.h"
#include "proto/base/units.h"
#include "proto/image/fatbin.h"

namespace gpurun::image {

// The entry's ELF or PTX, copied if it is not compressed. PTX may end in several NULs. An entry
// that claims more than `max_size` bytes is refused before any memory is taken.
Result<std::vector<std::byte>> Decompress(const FatbinEntry& entry, uint64_t max_size = kGiB);

}  // namespace gpurun::image
