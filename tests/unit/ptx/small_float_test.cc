// The small formats against the host implementations in CUDA's headers.
#include "server/softgpu/ptx/isa/small_float.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <vector>

namespace gpurun::ptx {
namespace {

// Floats of every exponent, on and next to the points at which the formats round.
std::vector<float> HardCases() {
  std::vector<float> cases;
  for (uint32_t sign_and_exponent = 0; sign_and_exponent < 512; ++sign_and_exponent) {
    for (int bit = 12; bit < 24; ++bit) {
      for (uint32_t point : {1U << bit, 3U << bit, ~0U << bit}) {
        for (uint32_t mantissa : {point - 1, point, point + 1}) {
          cases.push_back(std::bit_cast<float>(sign_and_exponent << 23 | (mantissa & 0x7FFFFF)));
        }
      }
    }
  }
  return cases;
}

bool Same(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

TEST(SmallFloat, DecodesEveryValue) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto raw = static_cast<uint16_t>(bits);
    ASSERT_PRED2(Same, Half::Decode(bits), __half2float(__half_raw{raw}));
    ASSERT_PRED2(Same, Bfloat16::Decode(bits), __bfloat162float(__nv_bfloat16_raw{raw}));
    ASSERT_PRED2(Same, E4m3::Decode(bits), __half2float(__nv_cvt_fp8_to_halfraw(raw, __NV_E4M3)));
    ASSERT_PRED2(Same, E5m2::Decode(bits), __half2float(__nv_cvt_fp8_to_halfraw(raw, __NV_E5M2)));
  }
}

TEST(SmallFloat, EncodesSixteenBitsInEveryDirection) {
  constexpr decltype(&__float2half_rn) kToHalf[] = {__float2half_rn, __float2half_rz,
                                                    __float2half_rd, __float2half_ru};
  constexpr decltype(&__float2bfloat16_rn) kToBfloat16[] = {
      __float2bfloat16_rn, __float2bfloat16_rz, __float2bfloat16_rd, __float2bfloat16_ru};
  for (float value : HardCases()) {
    for (int mode = 0; mode < 4; ++mode) {
      const auto rounding = static_cast<Rounding>(mode);
      ASSERT_EQ(Half::Encode(value, rounding, false), __half_raw(kToHalf[mode](value)).x) << value;
      ASSERT_EQ(Bfloat16::Encode(value, rounding, false),
                __nv_bfloat16_raw(kToBfloat16[mode](value)).x)
          << value;
    }
  }
}

TEST(SmallFloat, EncodesEightBitsSaturating) {
  for (float value : HardCases()) {
    ASSERT_EQ(E4m3::Encode(value, Rounding::kNearestEven, true),
              __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3))
        << value;
    ASSERT_EQ(E5m2::Encode(value, Rounding::kNearestEven, true),
              __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E5M2))
        << value;
  }
}

}  // namespace
}  // namespace gpurun::ptx
