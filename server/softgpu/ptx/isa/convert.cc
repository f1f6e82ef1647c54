// Conversion between types and between address spaces.
#include <algorithm>
#include <cmath>
#include <limits>

#include "server/softgpu/ptx/isa/float_steps.h"
#include "server/softgpu/ptx/isa/lanes.h"
#include "server/softgpu/ptx/isa/opcodes.h"
#include "server/softgpu/ptx/isa/primitives.h"
#include "server/softgpu/ptx/isa/type_switch.h"
#include "server/softgpu/ptx/machine/address_map.h"

namespace gpurun::ptx {
namespace {

// clang-format off
template <typename To, typename From> To Cast(From a) { return static_cast<To>(a); }
template <typename T> T Clamp(T a, T low, T high) { return std::min(std::max(a, low), high); }
template <typename T> T ToNearest(T a) { return std::nearbyint(a); }
template <typename T> T TowardZero(T a) { return std::trunc(a); }
template <typename T> T Down(T a) { return std::floor(a); }
template <typename T> T Up(T a) { return std::ceil(a); }
// clang-format on

// For a result that is rounded again, to a small format.
template <typename From>
float CastToOdd(From a) {
  const auto nearest = static_cast<float>(a);
  const long double error = static_cast<long double>(a) - nearest;
  return RoundToOdd(nearest, (error > 0) - (error < 0));
}

template <typename To, typename From>
To CastSaturating(From a) {
  using Limits = std::numeric_limits<To>;
  constexpr From kBeyond = From{2} * static_cast<From>(uint64_t{1} << (Limits::digits - 1));
  // PTX turns NaN into zero only between 32-bit types.
  constexpr bool kNanIsZero = sizeof(To) < 8 && sizeof(From) < 8;
  constexpr To kNan = kNanIsZero ? 0 : static_cast<To>(uint64_t{1} << (8 * sizeof(To) - 1));
  const From in_range = a < kBeyond ? std::max<From>(a, Limits::min()) : 0;
  return std::isnan(a) ? kNan : a >= kBeyond ? Limits::max() : static_cast<To>(in_range);
}

bool InWindow(uint64_t address, uint64_t window) { return address - window < kWindowBytes; }
bool IsGlobal(uint64_t address) { return address < kSharedWindow || address >= kFunctionWindow; }
uint64_t IntoWindow(uint32_t address, uint64_t window) { return window + address; }

// The 32-bit or 64-bit type that holds every value of an integer type.
Type WordType(Type type) {
  if (SizeOf(type) >= 4) return type;
  return IsSigned(type) ? Type::kS32 : Type::kU32;
}

Value Resize(Decoder& d, Value value, Type from, bool wide) {
  if (value.wide == wide) return value;
  return d.Compute(wide ? ExtendHandler(IsSigned(from)) : TruncateHandler(),
                   wide ? Type::kB64 : Type::kB32, {value});
}

// Limits a normalised integer of type `from` to the range of `to`.
Value ClampInteger(Decoder& d, Value value, Type from, Type to) {
  const auto largest = [](Type type) {
    return UINT64_MAX >> (64 - 8 * SizeOf(type) + IsSigned(type));
  };
  const uint64_t high = std::min(largest(from), largest(to));
  const uint64_t low = IsSigned(from) && IsSigned(to) ? ~high : 0;
  return d.Compute(ForWord(WordType(from), []<typename T>(T) { return Lanewise<Clamp<T>>(); }),
                   from, {value, d.Constant(low, from), d.Constant(high, from)});
}

Value IntegerToInteger(Decoder& d, Type to, Type from) {
  Value value = Normalize(d, d.Input(1, from), from);
  if (d.Take(".sat")) value = ClampInteger(d, value, from, to);
  return Normalize(d, Resize(d, value, from, IsWide(to)), to);
}

// Takes ".ftz", which concerns only f32, for both the input and the result of a conversion.
class Flusher {
 public:
  explicit Flusher(Decoder& decoder) : decoder_(decoder), flush_(decoder.Take(".ftz")) {}

  Value operator()(Value value, Type type) const {
    return flush_ && type == Type::kF32 ? FlushSubnormal(decoder_, value, type) : value;
  }

 private:
  Decoder& decoder_;
  bool flush_;
};

Value RoundToIntegral(Decoder& d, Value value, Type type, size_t direction) {
  const Handler round = ForFloat(type, [direction]<typename T>(T) {
    return std::array{Lanewise<ToNearest<T>>(), Lanewise<TowardZero<T>>(), Lanewise<Down<T>>(),
                      Lanewise<Up<T>>()}[direction];
  });
  return d.Compute(round, type, {value});
}

Value FloatToInteger(Decoder& d, Type to, Type from) {
  d.Ignore({".sat"});
  const Type working = WorkingType(from);
  Value value = Flusher(d)(Widen(d, d.Input(1, from), from), from);
  value = RoundToIntegral(d, value, working, d.RequireOneOf({".rni", ".rzi", ".rmi", ".rpi"}));
  const Handler cast = ForFloat(working, [to]<typename From>(From) {
    const auto choose = []<typename To>(To) { return Lanewise<CastSaturating<To, From>>(); };
    if (SizeOf(to) > 1) return ForInteger(to, choose);
    return IsSigned(to) ? choose(int8_t{}) : choose(uint8_t{});
  });
  return d.Compute(cast, to, {value});
}

// From a word or a working type to the working type of `to`.
Value CastToFloat(Decoder& d, Value value, Type from, Type to, Rounding rounding) {
  const Type working = WorkingType(to);
  if (from == working) return value;
  const auto choose = [&]<typename From>(From) {
    if (to != working) return Lanewise<CastToOdd<From>>();
    return ForFloat(to, []<typename To>(To) { return Lanewise<Cast<To, From>>(); });
  };
  // A cast that cannot be inexact must not round down: the compiler's may then give -0 for 0.
  const bool exact = to != working || (IsWide(to) && !IsWide(from));
  return ComputeRounded(d, exact ? Rounding::kNearestEven : rounding,
                        IsFloat(from) ? ForFloat(from, choose) : ForWord(from, choose), working,
                        {value});
}

// The elements to convert, the lowest first, each as a word or in its working type.
Values InputElements(Decoder& d, Type to, Type from) {
  if (IsInteger(from)) return {Normalize(d, d.Input(1, from), from)};
  if (IsPair(from)) {
    const Value pair = d.Input(1, from);
    return {Widen(d, pair, from, 0), Widen(d, pair, from, 1)};
  }
  const auto input = [&](size_t index) { return Widen(d, d.Input(index, from), from); };
  return IsPair(to) ? Values{input(2), input(1)} : Values{input(1)};
}

Value ToFloat(Decoder& d, Type to, Type from) {
  const Rounding rounding = TakeRounding(d).value_or(Rounding::kNearestEven);
  const std::optional<size_t> integral = d.TakeOneOf({".rni", ".rzi", ".rmi", ".rpi"});
  const Flusher flush(d);
  const bool unit = d.Take(".sat");
  const bool relu = d.Take(".relu");
  const bool finite = d.Take(".satfinite");
  const Type element = ElementOf(to);
  const Type held_as = IsInteger(from) ? WordType(from) : WorkingType(from);

  Values values = InputElements(d, to, from);
  if (IsPair(to) != (values.size() == 2)) RejectType();
  for (Value& value : values) {
    value = flush(value, from);
    if (integral) value = RoundToIntegral(d, value, held_as, *integral);
    value = flush(CastToFloat(d, value, held_as, element, rounding), to);
    if (unit) value = ClampToUnit(d, value);
    if (relu) value = ClampToPositive(d, value);
    value = Narrow(d, value, element, rounding, finite);
  }
  return JoinParts(d, values, 8 * SizeOf(element));
}

void DecodeCvt(Decoder& d) {
  const Type to = d.TakeType();
  const Type from = d.TakeType();
  if (to == Type::kPred || from == Type::kPred) RejectType();
  if (IsFloat(to)) return d.Assign(0, to, ToFloat(d, to, from));
  d.Assign(0, to, IsFloat(from) ? FloatToInteger(d, to, from) : IntegerToInteger(d, to, from));
}

// Global and constant addresses are generic ones already, and have no window.
std::optional<Value> TakeWindow(Decoder& d) {
  switch (d.TakeSpace()) {
    case Space::kShared:
      return d.Constant(kSharedWindow, Type::kB64);
    case Space::kLocal:
      return d.Constant(kLocalWindow, Type::kB64);
    case Space::kParam:
      return d.Constant(d.builder().is_kernel() ? kParamWindow : kLocalWindow, Type::kB64);
    default:
      return std::nullopt;
  }
}

void DecodeCvta(Decoder& d) {
  d.RequireOneOf({".u64"});
  const bool from_generic = d.Take(".to");
  const std::optional<Value> window = TakeWindow(d);
  if (!window) return d.Assign(0, Type::kU64, d.Input(1, Type::kU64));
  d.Emit(Lanewise<IntoWindow>(), {d.Output(0, Type::kU64)},
         {d.Input(1, Type::kU32), from_generic ? d.Constant(0, Type::kU64) : *window});
}

void DecodeIsspacep(Decoder& d) {
  if (d.Has(".const")) throw BadPtx("constant and global addresses cannot be told apart");
  const Value address = d.Input(1, Type::kU64);
  if (const std::optional<Value> window = TakeWindow(d)) {
    d.Emit(Lanewise<InWindow>(), {d.Output(0, Type::kPred)}, {address, *window});
  } else {
    d.Emit(Lanewise<IsGlobal>(), {d.Output(0, Type::kPred)}, {address});
  }
}

constexpr Opcode kOpcodes[] = {
    {"cvt", DecodeCvt}, {"cvta", DecodeCvta}, {"isspacep", DecodeIsspacep}};

}  // namespace

Opcodes ConvertOpcodes() { return kOpcodes; }

}  // namespace gpurun::ptx
