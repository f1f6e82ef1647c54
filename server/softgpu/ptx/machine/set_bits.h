#pragma once

#include <bit>
#include <cstdint>

namespace gpurun::ptx {

// The positions of a mask's set bits, lowest first: `for (int lane : SetBits(lanes))`.
class SetBits {
 public:
  explicit SetBits(uint32_t mask) : mask_(mask) {}

  SetBits begin() const { return *this; }
  SetBits end() const { return SetBits(0); }

  int operator*() const { return std::countr_zero(mask_); }
  void operator++() { mask_ &= mask_ - 1; }
  bool operator==(const SetBits&) const = default;

 private:
  uint32_t mask_;
};

}  // namespace gpurun::ptx
