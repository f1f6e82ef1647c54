// From the addresses of a warp's access to host bytes, checking bounds and alignment.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "server/softgpu/ptx/decode/decoder.h"
#include "server/softgpu/ptx/isa/lanes.h"

namespace gpurun::ptx {

struct Access {
  Space space;
  uint32_t bytes;  // For each lane; a power of two.
  bool writes = false;
};

// Where each lane's bytes are. A lane that takes no part has the place of one that does, so that
// loads need no mask. Word is the type of an address: uint32_t or uint64_t.
template <typename Word>
struct Places {
  std::byte* operator[](int lane) const {
    return reinterpret_cast<std::byte*>(base + offsets[lane]);
  }

  // Whether each lane's place is `stride` bytes after that of the one before.
  bool Strided(uint32_t stride) const {
    Word differences = 0;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      differences |= offsets[lane] - offsets[0] - lane * stride;
    }
    return differences == 0;
  }

  uintptr_t base;
  LaneArray<Word> offsets;
};

// One lane's access. Faults if it is invalid.
[[gnu::noinline]] std::byte* LocateLane(Warp& warp, const Instruction& instruction, int lane,
                                        uint64_t address, const Access& access);

// The access at `bases[lane] + displacement`. Faults if it is invalid for any of `lanes`.
template <typename Word>
Places<Word> Locate(Warp& warp, const Instruction& instruction, LaneMask lanes, const Word* bases,
                    Word displacement, const Access& access) {
  const Word leader = bases[std::countr_zero(lanes)];
  const Window window =
      sizeof(Word) == 8 ? warp.WindowAt(leader + displacement) : warp.WindowOf(access.space);
  const Word shift = displacement - static_cast<Word>(window.address);
  const Word last = window.size - access.bytes;

  // All lanes are nearly always in one window. Offsets within it, and their distances from the
  // last valid one, have their top bit clear.
  Places<Word> places;
  places.base = reinterpret_cast<uintptr_t>(window.host);
  if (lanes == kAllLanes) [[likely]] {
    for (int lane = 0; lane < kLanes; ++lane) places.offsets[lane] = bases[lane] + shift;
  } else {
    for (int lane = 0; lane < kLanes; ++lane) {
      const Word base = leader ^ ((leader ^ bases[lane]) & LaneSelector<Word>(lanes, lane));
      places.offsets[lane] = base + shift;
    }
  }
  Word bits = window.address & (access.bytes - 1);
  for (Word offset : places.offsets) bits |= offset | ((last - offset) & ~(~Word{0} >> 1));
  const bool valid =
      (bits & (~(~Word{0} >> 1) | (access.bytes - 1))) == 0 && (window.writable || !access.writes);
  if (valid) [[likely]] {
    if (window.lane_stride == 0) return places;
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      places.offsets[lane] += lane * window.lane_stride;
    return places;
  }

  // Only wide addresses can be valid here, by lying in several windows.
  places.base = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int from = (lanes >> lane & 1) != 0 ? lane : std::countr_zero(lanes);
    const Word address = bases[from] + displacement;
    places.offsets[lane] =
        reinterpret_cast<uintptr_t>(LocateLane(warp, instruction, from, address, access));
  }
  return places;
}

// For an instruction that SetAddress() prepared, whose operand `index` is the address's base.
template <typename Word>
Places<Word> LocateOperand(Warp& warp, const Instruction& instruction, LaneMask lanes, size_t index,
                           uint32_t bytes, bool writes) {
  return Locate<Word>(warp, instruction, lanes, OperandLanes<Word>(warp, instruction, index),
                      instruction.immediate, {instruction.space, bytes, writes});
}

inline void SetAddress(Instruction& instruction, const Address& address) {
  instruction.space = address.space;
  instruction.immediate = address.offset;
}

// Takes the modifiers about ordering and caches, none of which changes what an access does here.
// Returns whether they suggest that the access watches for another thread's write.
bool TakeAccessHints(Decoder& decoder);

// Takes ".v2", ".v4" or ".v8". Returns 1 if there is none.
uint32_t TakeVectorSize(Decoder& decoder);

}  // namespace gpurun::ptx
