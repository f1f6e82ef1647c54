// Steps that floating-point arithmetic, comparison and conversion have in common. Formats narrower
// than f32 are widened to it, computed with, and narrowed again.
#pragma once

#include <optional>

#include "server/softgpu/ptx/decode/decoder.h"
#include "server/softgpu/ptx/isa/small_float.h"

namespace gpurun::ptx {

// f64 for f64, and f32 for every other floating-point type.
inline Type WorkingType(Type type) { return type == Type::kF64 ? type : Type::kF32; }

std::optional<Rounding> TakeRounding(Decoder& decoder);

// Element `index` of a value of `type`, in the working type.
Value Widen(Decoder& decoder, Value value, Type type, uint32_t index = 0);
// From the working type to `type`, which is not a pair.
Value Narrow(Decoder& decoder, Value value, Type type, Rounding rounding = Rounding::kNearestEven,
             bool saturate = false);

// These take and give the working type.
Value FlushSubnormal(Decoder& decoder, Value value, Type type);  // .ftz, for a value of `type`
Value ClampToUnit(Decoder& decoder, Value value);                // .sat
Value ClampToPositive(Decoder& decoder, Value value);            // .relu

// Decoder::Compute() with the processor rounding as told.
Value ComputeRounded(Decoder& decoder, Rounding rounding, Handler handler, Type result,
                     const Values& inputs);

}  // namespace gpurun::ptx
