#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "proto/base/range_map.h"

namespace gpurun::interposer {

// Hands out the lowest free addresses that fit.
class RangeAllocator {
 public:
  // Adds new addresses, or returns taken ones.
  void Give(Range range);

  std::optional<Range> Take(uint64_t size, uint64_t alignment);

 private:
  std::map<uint64_t, uint64_t> free_;  // Start to end. No two touch.
};

}  // namespace gpurun::interposer
