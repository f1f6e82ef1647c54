#include "proto/wire/region.h"

#include <sys/mman.h>

namespace gpurun::wire {
namespace {

void* Map(Range range, int protection, int flags) {
  return mmap(PointerTo(range.start), range.size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags,
              -1, 0);
}

}  // namespace

bool ReserveAddresses(Range range) {
  void* mapped = Map(range, PROT_NONE, MAP_NORESERVE | MAP_FIXED_NOREPLACE);
  if (mapped == PointerTo(range.start)) return true;
  // Before Linux 4.17 the address is only a hint.
  if (mapped != MAP_FAILED) munmap(mapped, range.size);
  return false;
}

bool CommitAddresses(Range range) {
  if (Map(range, PROT_READ | PROT_WRITE, MAP_FIXED) != MAP_FAILED) return true;
  DecommitAddresses(range);  // A failed MAP_FIXED may have removed the reservation.
  return false;
}

void DecommitAddresses(Range range) { Map(range, PROT_NONE, MAP_NORESERVE | MAP_FIXED); }

}  // namespace gpurun::wire
