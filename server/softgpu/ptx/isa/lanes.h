// Makes handlers out of scalar functions, as loops over the lanes that the compiler vectorises.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "server/softgpu/ptx/machine/warp.h"

namespace gpurun::ptx {

// What a lane of a register holds for a value of type T.
template <typename T>
using Cell = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
using LaneArray = std::array<T, kLanes>;

template <typename T>
T FromCell(Cell<T> cell) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(cell);
  } else {
    return static_cast<T>(cell);
  }
}

template <typename T>
Cell<T> ToCell(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Cell<T>>(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? UINT32_MAX : 0;
  } else {
    return static_cast<Cell<T>>(value);
  }
}

// The lanes of an instruction's operand.
template <typename T = uint32_t>
Cell<T>* OperandLanes(const Warp& warp, const Instruction& instruction, size_t index) {
  return warp.Lanes<Cell<T>>(instruction.operands[index]);
}

template <typename C>
inline constexpr LaneArray<C> kLaneBits = [] {
  LaneArray<C> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = C{1} << lane;
  return bits;
}();

// All ones if `lanes` includes `lane`, else zero. Unlike a branch, this vectorises.
template <typename C>
C LaneSelector(LaneMask lanes, int lane) {
  return (lanes & kLaneBits<C>[lane]) == kLaneBits<C>[lane] ? ~C{0} : 0;
}

// Sets each of `lanes` in `row` to `compute(lane)`. That is called for the other lanes too, and
// may read `row` only at the lane that it is given.
template <typename C, typename Compute>
void WriteLanes(C* row, LaneMask lanes, Compute compute) {
  LaneArray<C> partial;
  C* results = lanes == kAllLanes ? row : partial.data();
#pragma GCC ivdep
  for (int lane = 0; lane < kLanes; ++lane) results[lane] = compute(lane);
  if (lanes == kAllLanes) [[likely]]
    return;
  for (int lane = 0; lane < kLanes; ++lane) {
    row[lane] ^= (row[lane] ^ partial[lane]) & LaneSelector<C>(lanes, lane);
  }
}

#ifdef __x86_64__
template <Handler kHandler>
[[gnu::flatten, gnu::target("avx2,fma,bmi,bmi2,popcnt")]] void CompiledForAvx2(
    Warp& warp, const Instruction& instruction, LaneMask lanes) {
  kHandler(warp, instruction, lanes);
}

// False on older processors, and if SOFTGPU_NO_AVX2 is set in the environment.
bool UseAvx2();
#endif

// `kHandler`, compiled for the best instructions that this processor has.
template <Handler kHandler>
Handler Vectorized() {
#ifdef __x86_64__
  if (UseAvx2()) return CompiledForAvx2<kHandler>;
#endif
  return kHandler;
}

template <auto kFunction>
struct LaneLoop;

template <typename Out, typename... In, Out (*kFunction)(In...)>
struct LaneLoop<kFunction> {
  static void Run(Warp& warp, const Instruction& instruction, LaneMask lanes) {
    const auto over = [&](const Cell<In>*... inputs) {
      WriteLanes(OperandLanes<Out>(warp, instruction, 0), lanes,
                 [=](int lane) { return ToCell(kFunction(FromCell<In>(inputs[lane])...)); });
    };
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      over(OperandLanes<In>(warp, instruction, kIndex + 1)...);
    }
    (std::index_sequence_for<In...>());
  }
};

// The handler for `output = kFunction(inputs...)`. The function must be harmless for any input.
template <auto kFunction>
Handler Lanewise() {
  return Vectorized<LaneLoop<kFunction>::Run>();
}

}  // namespace gpurun::ptx
