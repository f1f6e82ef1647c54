#pragma once

#include <cstdint>

#include "proto/base/bytes.h"

namespace gpurun::softgpu {

// FNV-1a. The value does not depend on how the input is cut into pieces.
class Hash {
 public:
  void Add(Bytes bytes) {
    for (std::byte byte : bytes) value_ = (value_ ^ std::to_integer<uint64_t>(byte)) * kPrime;
  }
  uint64_t value() const { return value_; }

 private:
  static constexpr uint64_t kPrime = 0x100'0000'01B3;
  uint64_t value_ = 0xCBF2'9CE4'8422'2325;
};

}  // namespace gpurun::softgpu
