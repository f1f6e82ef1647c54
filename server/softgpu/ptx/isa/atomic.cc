// Atomic operations. Lanes take their turns in order, so even sums of floats are repeatable.
#include <algorithm>
#include <atomic>
#include <cfloat>

#include "server/softgpu/ptx/isa/access.h"
#include "server/softgpu/ptx/isa/opcodes.h"
#include "server/softgpu/ptx/isa/small_float.h"
#include "server/softgpu/ptx/isa/type_switch.h"

namespace gpurun::ptx {
namespace {

// The new value from the old one and the instruction's inputs, of which only .cas has two.
// clang-format off
template <typename T> T Add(T old, T b, T) { return old + b; }
template <typename T> T And(T old, T b, T) { return old & b; }
template <typename T> T Or(T old, T b, T) { return old | b; }
template <typename T> T Xor(T old, T b, T) { return old ^ b; }
template <typename T> T Minimum(T old, T b, T) { return std::min(old, b); }
template <typename T> T Maximum(T old, T b, T) { return std::max(old, b); }
template <typename T> T Increment(T old, T limit, T) { return old >= limit ? 0 : old + 1; }
template <typename T> T Decrement(T old, T limit, T) { return old == 0 || old > limit ? limit : old - 1; }
template <typename T> T Exchange(T, T b, T) { return b; }
template <typename T> T CompareAndSwap(T old, T expected, T b) { return old == expected ? b : old; }
// clang-format on

// In global memory, f32 sums flush subnormal inputs and results.
float AddFlushing(float old, float b, float) {
  const auto flush = [](float x) { return std::abs(x) < FLT_MIN ? std::copysign(0.0F, x) : x; };
  return flush(flush(old) + flush(b));
}

// T holds one or two 16-bit floats.
template <typename T, typename Format>
T AddSmall(T old, T b, T) {
  T sums = 0;
  for (size_t shift = 0; shift < 8 * sizeof(T); shift += 16) {
    const float sum = Format::Decode(old >> shift) + Format::Decode(b >> shift);
    sums |= Format::Encode(sum, Rounding::kNearestEven, /*saturate=*/false) << shift;
  }
  return sums;
}

// Operands: the old value, the address and two inputs. `mode` is the cost in patience.
template <typename Word, typename T, T (*kUpdate)(T, T, T)>
void RunAtomic(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Places<Word> places = LocateOperand<Word>(warp, instruction, lanes, 1, sizeof(T), true);
  for (int lane : SetBits(lanes)) {
    const T b = FromCell<T>(OperandLanes<T>(warp, instruction, 2)[lane]);
    const T c = FromCell<T>(OperandLanes<T>(warp, instruction, 3)[lane]);
    const std::atomic_ref<T> place(*reinterpret_cast<T*>(places[lane]));
    T old = place.load(std::memory_order_relaxed);
    while (!place.compare_exchange_weak(old, kUpdate(old, b, c))) {
    }
    OperandLanes<T>(warp, instruction, 0)[lane] = ToCell(old);
  }
  warp.Spend(instruction.mode);
}

template <typename T, T (*kUpdate)(T, T, T)>
Handler Atomic(bool wide_address) {
  return wide_address ? RunAtomic<uint64_t, T, kUpdate> : RunAtomic<uint32_t, T, kUpdate>;
}

Handler FloatSum(Type type, bool wide) {
  switch (type) {
    case Type::kF64:
      return Atomic<double, Add>(wide);
    case Type::kF32:
      return wide ? Atomic<float, AddFlushing>(wide) : Atomic<float, Add>(wide);
    case Type::kF16:
      return Atomic<uint16_t, AddSmall<uint16_t, Half>>(wide);
    case Type::kF16x2:
      return Atomic<uint32_t, AddSmall<uint32_t, Half>>(wide);
    case Type::kBf16:
      return Atomic<uint16_t, AddSmall<uint16_t, Bfloat16>>(wide);
    case Type::kBf16x2:
      return Atomic<uint32_t, AddSmall<uint32_t, Bfloat16>>(wide);
    default:
      RejectType();
  }
}

Handler TakeOperation(Decoder& d, Type type, bool wide) {
  if (IsFloat(type)) {
    d.RequireOneOf({".add"});
    return FloatSum(type, wide);
  }
  if (type == Type::kB16 && d.Take(".cas")) return Atomic<uint16_t, CompareAndSwap>(wide);
  return ForWord(type, [&]<typename T>(T) {
    using U = Cell<T>;
    const Handler handlers[] = {Atomic<U, Add>(wide),       Atomic<U, And>(wide),
                                Atomic<U, Or>(wide),        Atomic<U, Xor>(wide),
                                Atomic<T, Minimum>(wide),   Atomic<T, Maximum>(wide),
                                Atomic<U, Increment>(wide), Atomic<U, Decrement>(wide),
                                Atomic<U, Exchange>(wide),  Atomic<U, CompareAndSwap>(wide)};
    return handlers[d.RequireOneOf(
        {".add", ".and", ".or", ".xor", ".min", ".max", ".inc", ".dec", ".exch", ".cas"})];
  });
}

// "atom d, [a], b" and "red [a], b". Each element of a vector is atomic by itself.
void DecodeAtomic(Decoder& d) {
  TakeAccessHints(d);
  d.Ignore({".noftz"});
  const size_t first = d.opcode() == "atom" ? 1 : 0;
  const bool compares = d.Has(".cas");
  const bool locks = compares || d.Has(".exch");
  const Type type = d.TakeType();
  Address address = d.AddressOperand(first, d.TakeSpace());
  const Handler handler = TakeOperation(d, type, address.base.wide);

  const std::span<const Operand> inputs = d.Elements(first + 1);
  if (inputs.size() != TakeVectorSize(d) || (first == 1 && d.Elements(0).size() != inputs.size())) {
    throw BadPtx("wrong size of vector");
  }
  Values olds;
  for (const Operand& input : inputs) {
    const Value b = d.Input(input, type);
    olds.push_back(d.Temporary(type));
    Instruction& atomic =
        d.Emit(handler, {olds.back()}, {address.base, b, compares ? d.Input(first + 2, type) : b});
    SetAddress(atomic, address);
    atomic.mode = locks ? Warp::kLikelyPollCost : Warp::kPossiblePollCost;
    address.offset += SizeOf(type);
  }
  for (size_t i = 0; first == 1 && i < olds.size(); ++i) d.Assign(d.Elements(0)[i], type, olds[i]);
}

constexpr Opcode kOpcodes[] = {{"atom", DecodeAtomic}, {"red", DecodeAtomic}};

}  // namespace

Opcodes AtomicOpcodes() { return kOpcodes; }

}  // namespace gpurun::ptx
