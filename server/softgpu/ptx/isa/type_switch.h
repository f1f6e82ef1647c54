// From a PTX type to the C++ type that computes with it. Each function calls `choose` with a value
// of that type, and rejects the types that it does not cover:
//
//   ForFloat(type, []<typename T>(T) { return Lanewise<Add<T>>(); })
#pragma once

#include <cstdint>

#include "server/softgpu/ptx/decode/decoder.h"

namespace gpurun::ptx {

// For operations in which neither the sign nor the bits above a narrow value matter.
template <typename Choose>
Handler ForCell(Type type, Choose choose) {
  return IsWide(type) ? choose(uint64_t{}) : choose(uint32_t{});
}

template <typename Choose>
Handler ForWord(Type type, Choose choose) {
  if (!IsInteger(type) || SizeOf(type) < 4) RejectType();
  if (IsWide(type)) return IsSigned(type) ? choose(int64_t{}) : choose(uint64_t{});
  return IsSigned(type) ? choose(int32_t{}) : choose(uint32_t{});
}

template <typename Choose>
Handler ForInteger(Type type, Choose choose) {
  if (!IsInteger(type) || SizeOf(type) != 2) return ForWord(type, choose);
  return IsSigned(type) ? choose(int16_t{}) : choose(uint16_t{});
}

template <typename Choose>
Handler ForFloat(Type type, Choose choose) {
  if (type != Type::kF32 && type != Type::kF64) RejectType();
  return type == Type::kF32 ? choose(float{}) : choose(double{});
}

}  // namespace gpurun::ptx
