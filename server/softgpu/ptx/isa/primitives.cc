#include "server/softgpu/ptx/isa/primitives.h"

#include <cstdlib>

#include "server/softgpu/ptx/isa/lanes.h"

namespace gpurun::ptx {
namespace {

// clang-format off
template <typename To, typename From = To> To Cast(From a) { return a; }
template <typename T> T Add(T a, T b) { return a + b; }
template <typename T> T And(T a, T b) { return a & b; }
template <typename T> T Or(T a, T b) { return a | b; }
template <typename T> T Xor(T a, T b) { return a ^ b; }
template <typename T> T Select(T a, T b, int32_t all_or_none) { return b ^ ((a ^ b) & all_or_none); }
// clang-format on

uint32_t Not(uint32_t a) { return ~a; }
uint32_t ShiftDown(uint32_t a, uint32_t bits) { return a >> bits; }
uint32_t HighWord(uint64_t a) { return a >> 32; }
uint64_t JoinWords(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

uint32_t JoinFields(uint32_t low, uint32_t high, uint32_t bits) {
  return (low & ~(UINT32_MAX << bits)) | high << bits;
}

}  // namespace

#ifdef __x86_64__
bool UseAvx2() {
  static const bool use = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                          __builtin_cpu_supports("bmi2") && !std::getenv("SOFTGPU_NO_AVX2");
  return use;
}
#endif

Handler MoveHandler(bool wide) {
  return wide ? Lanewise<Cast<uint64_t>>() : Lanewise<Cast<uint32_t>>();
}

Handler AddHandler(bool wide) {
  return wide ? Lanewise<Add<uint64_t>>() : Lanewise<Add<uint32_t>>();
}

Handler SelectHandler(bool wide) {
  return wide ? Lanewise<Select<uint64_t>>() : Lanewise<Select<uint32_t>>();
}

Handler ExtendHandler(bool is_signed) {
  return is_signed ? Lanewise<Cast<int64_t, int32_t>>() : Lanewise<Cast<uint64_t, uint32_t>>();
}

Handler TruncateHandler() { return Lanewise<Cast<uint32_t, uint64_t>>(); }

Handler NotHandler() { return Lanewise<Not>(); }

Handler LogicHandler(Logic logic, bool wide) {
  if (logic == Logic::kAnd) return wide ? Lanewise<And<uint64_t>>() : Lanewise<And<uint32_t>>();
  if (logic == Logic::kOr) return wide ? Lanewise<Or<uint64_t>>() : Lanewise<Or<uint32_t>>();
  return wide ? Lanewise<Xor<uint64_t>>() : Lanewise<Xor<uint32_t>>();
}

Value Normalize(Decoder& decoder, Value value, Type type) {
  const uint32_t bits = 8 * SizeOf(type);
  if (bits >= 32) return value;
  if (!IsSigned(type)) {
    return decoder.Compute(Lanewise<And<uint32_t>>(), type,
                           {value, decoder.Constant((1U << bits) - 1)});
  }
  return decoder.Compute(bits == 8 ? Lanewise<Cast<int8_t>>() : Lanewise<Cast<int16_t>>(), type,
                         {value});
}

Value ExtractPart(Decoder& decoder, Value whole, uint32_t index, uint32_t bits) {
  const uint32_t position = index * bits;
  if (whole.wide) {
    whole = decoder.Compute(position < 32 ? TruncateHandler() : Lanewise<HighWord>(), Type::kB32,
                            {whole});
  }
  if (position % 32 == 0) return whole;
  return decoder.Compute(Lanewise<ShiftDown>(), Type::kB32,
                         {whole, decoder.Constant(position % 32)});
}

Value JoinParts(Decoder& decoder, const Values& parts, uint32_t bits) {
  if (parts.size() == 1) return parts.front();
  Values pairs;
  for (size_t i = 0; i + 1 < parts.size(); i += 2) {
    pairs.push_back(
        bits == 32 ? decoder.Compute(Lanewise<JoinWords>(), Type::kB64, {parts[i], parts[i + 1]})
                   : decoder.Compute(Lanewise<JoinFields>(), Type::kB32,
                                     {parts[i], parts[i + 1], decoder.Constant(bits)}));
  }
  return JoinParts(decoder, pairs, 2 * bits);
}

void EmitOperation(Decoder& decoder, Handler handler, Type output,
                   std::initializer_list<Type> inputs) {
  Values values;
  for (Type type : inputs) values.push_back(decoder.Input(values.size() + 1, type));
  decoder.Emit(handler, {decoder.Output(0, output)}, values);
}

}  // namespace gpurun::ptx
