#include "interposer/memory/range_allocator.h"

#include "proto/base/bytes.h"

namespace gpurun::interposer {

void RangeAllocator::Give(Range range) {
  uint64_t end = range.end();
  if (const auto following = free_.extract(end)) end = following.mapped();
  const auto after = free_.lower_bound(range.start);
  if (after != free_.begin() && std::prev(after)->second == range.start) {
    std::prev(after)->second = end;
  } else {
    free_.emplace_hint(after, range.start, end);
  }
}

std::optional<Range> RangeAllocator::Take(uint64_t size, uint64_t alignment) {
  for (const auto& gap : free_) {
    const auto [start, end] = gap;  // A copy: the gap is erased below.
    const Range taken{RoundUp(start, alignment), size};
    if (!Range{start, end - start}.Contains(taken)) continue;
    free_.erase(start);
    if (start != taken.start) free_.emplace(start, taken.start);
    if (taken.end() != end) free_.emplace(taken.end(), end);
    return taken;
  }
  return std::nullopt;
}

}  // namespace gpurun::interposer
