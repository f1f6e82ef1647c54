// Floating-point formats narrower than float, without branches so that lane loops vectorise.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace gpurun::ptx {

// In the order of ".rn", ".rz", ".rm", ".rp", ".rna".
enum class Rounding : uint8_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

template <int kExponentBits, int kMantissaBits, bool kHasInfinity = true>
class SmallFloat {
 public:
  // Bits above the format's are ignored.
  static float Decode(uint32_t bits) {
    const uint32_t magnitude = bits & kNan;
    const uint32_t sign = (bits & kSign) << (31 - kExponentBits - kMantissaBits);
    uint32_t result = (magnitude << kDropped) + (kRebias << 23);
    if constexpr (kRebias != 0) {
      const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * kSmallest;
      result = magnitude >> kMantissaBits == 0 ? std::bit_cast<uint32_t>(subnormal) : result;
      result = magnitude > kLargest ? result | kFloatInfinity : result;
    }
    return std::bit_cast<float>(sign | result);
  }

  // With `saturate`, what is too large becomes the largest finite value.
  static uint32_t Encode(float value, Rounding rounding, bool saturate) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t negative = bits >> 31;
    const uint32_t magnitude = bits & INT32_MAX;
    // Below the normal range the exponent stays at its least and more of the significand goes.
    const uint32_t exponent = std::max(magnitude >> 23, 1U);
    const uint32_t significand = magnitude - ((exponent - 1) << 23);
    const uint32_t kept_exponent = std::max(exponent, kRebias + 1);
    const uint32_t dropped = std::min(kDropped + kept_exponent - exponent, 30U);

    const uint32_t unit = 1U << dropped;
    const bool inward = (rounding == Rounding::kTowardZero) |
                        (rounding == (negative ? Rounding::kUp : Rounding::kDown));
    uint32_t bias = inward ? 0 : unit - 1;
    bias = rounding == Rounding::kNearestAway ? unit / 2 : bias;
    bias = rounding == Rounding::kNearestEven ? unit / 2 - 1 + (significand >> dropped & 1) : bias;
    const uint32_t rounded =
        ((kept_exponent - kRebias - 1) << kMantissaBits) + ((significand + bias) >> dropped);

    const bool finite = saturate | (inward & (magnitude != kFloatInfinity));
    const uint32_t result = std::min(rounded, finite ? kLargest : kLargest + 1);
    return magnitude > kFloatInfinity ? kNan : negative * kSign | result;
  }

 private:
  static constexpr uint32_t kFloatInfinity = 0x7F800000;
  static constexpr uint32_t kDropped = 23 - kMantissaBits;
  static constexpr uint32_t kRebias = 128 - (1U << (kExponentBits - 1));
  static constexpr uint32_t kSign = 1U << (kExponentBits + kMantissaBits);
  static constexpr uint32_t kNan = kSign - 1;
  static constexpr uint32_t kLargest = kHasInfinity ? kNan - (1U << kMantissaBits) : kNan - 1;
  static constexpr float kSmallest =
      std::bit_cast<float>(kRebias == 0 ? 1U << kDropped : (kRebias + 1 - kMantissaBits) << 23);
};

using Half = SmallFloat<5, 10>;
using Bfloat16 = SmallFloat<8, 7>;
using Tf32 = SmallFloat<8, 10>;  // Registers hold it in their upper 19 bits.
using E4m3 = SmallFloat<4, 3, /*kHasInfinity=*/false>;
using E5m2 = SmallFloat<5, 2>;

// Makes the last bit of an inexact result odd, given the sign of what it lacks. Rounding that to
// a small format gives the same as rounding the exact value once.
inline float RoundToOdd(float nearest, double error) {
  const auto bits = std::bit_cast<uint32_t>(nearest);
  if (!(error < 0 || error > 0)) return nearest;
  const bool too_large = (error < 0) != std::signbit(nearest);
  return std::bit_cast<float>((bits - too_large) | 1);
}

}  // namespace gpurun::ptx
