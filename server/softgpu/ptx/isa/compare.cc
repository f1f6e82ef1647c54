// Comparison and selection.
#include <cmath>
#include <utility>

#include "server/softgpu/ptx/isa/float_steps.h"
#include "server/softgpu/ptx/isa/lanes.h"
#include "server/softgpu/ptx/isa/opcodes.h"
#include "server/softgpu/ptx/isa/primitives.h"
#include "server/softgpu/ptx/isa/type_switch.h"

namespace gpurun::ptx {
namespace {

enum class Relation : uint8_t { kEqual, kLess, kLessOrEqual, kLessOrGreater, kUnordered };

// Every comparison is one of the relations, perhaps with its inputs swapped or its result negated.
struct Comparison {
  std::string_view name;
  Relation relation;
  bool swapped = false;
  bool negated = false;
};

constexpr Comparison kComparisons[] = {
    {".eq", Relation::kEqual},
    {".ne", Relation::kLessOrGreater},
    {".lt", Relation::kLess},
    {".le", Relation::kLessOrEqual},
    {".gt", Relation::kLess, true},
    {".ge", Relation::kLessOrEqual, true},
    {".lo", Relation::kLess},
    {".ls", Relation::kLessOrEqual},
    {".hi", Relation::kLess, true},
    {".hs", Relation::kLessOrEqual, true},
    {".equ", Relation::kLessOrGreater, false, true},
    {".neu", Relation::kEqual, false, true},
    {".ltu", Relation::kLessOrEqual, true, true},
    {".leu", Relation::kLess, true, true},
    {".gtu", Relation::kLessOrEqual, false, true},
    {".geu", Relation::kLess, false, true},
    {".nan", Relation::kUnordered},
    {".num", Relation::kUnordered, false, true},
};

// clang-format off
template <typename T> bool Equal(T a, T b) { return a == b; }
template <typename T> bool Less(T a, T b) { return a < b; }
template <typename T> bool LessOrEqual(T a, T b) { return a <= b; }
template <typename T> bool LessOrGreater(T a, T b) { return (a < b) | (b < a); }
template <typename T> bool Unordered(T a, T b) { return std::isunordered(a, b); }
// clang-format on

// `classes` has a bit for each result of fpclassify() that counts.
template <typename T>
bool InClasses(T a, uint32_t classes) {
  return (classes >> std::fpclassify(a) & 1) != 0;
}

Handler RelationHandler(Relation relation, Type type) {
  const auto choose = [relation]<typename T>(T) -> Handler {
    if (relation == Relation::kEqual) return Lanewise<Equal<T>>();
    if (relation == Relation::kLess) return Lanewise<Less<T>>();
    if (relation == Relation::kLessOrEqual) return Lanewise<LessOrEqual<T>>();
    if (relation == Relation::kLessOrGreater) return Lanewise<LessOrGreater<T>>();
    if constexpr (std::is_floating_point_v<T>) return Lanewise<Unordered<T>>();
    RejectType();
  };
  return IsFloat(type) ? ForFloat(WorkingType(type), choose) : ForInteger(type, choose);
}

const Comparison& TakeComparison(Decoder& d) {
  for (const Comparison& comparison : kComparisons) {
    if (d.Take(comparison.name)) return comparison;
  }
  throw BadPtx("no comparison is named");
}

Value Not(Decoder& d, Value predicate) { return d.Compute(NotHandler(), Type::kPred, {predicate}); }

// Compares operands 1 and 2: one predicate for each of their elements.
Values Compare(Decoder& d, Type type) {
  const Comparison& comparison = TakeComparison(d);
  const bool flush = d.Take(".ftz");
  Values results;
  for (uint32_t index = 0; index < (IsPair(type) ? 2 : 1); ++index) {
    const auto input = [&](size_t operand) {
      const Value value = d.Input(operand, type);
      if (!IsFloat(type)) return value;
      const Value widened = Widen(d, value, type, index);
      return flush ? FlushSubnormal(d, widened, type) : widened;
    };
    Values inputs = {input(1), input(2)};
    if (comparison.swapped) std::swap(inputs[0], inputs[1]);
    const Value holds = d.Compute(RelationHandler(comparison.relation, type), Type::kPred, inputs);
    results.push_back(comparison.negated ? Not(d, holds) : holds);
  }
  return results;
}

void CombineWithOperand3(Decoder& d, Values& predicates) {
  const std::optional<size_t> logic = d.TakeOneOf({".and", ".or", ".xor"});
  if (!logic) return;
  for (Value& predicate : predicates) {
    predicate = d.Compute(LogicHandler(static_cast<Logic>(*logic), /*wide=*/false), Type::kPred,
                          {predicate, d.Input(3, Type::kPred)});
  }
}

void DecodeSetp(Decoder& d) {
  Values results = Compare(d, d.TakeType());
  const std::span<const Operand> outputs = d.Elements(0);
  if (results.size() < outputs.size()) results.push_back(Not(d, results[0]));
  if (results.size() != outputs.size()) throw BadPtx("wrong number of destinations");
  CombineWithOperand3(d, results);
  for (size_t i = 0; i < outputs.size(); ++i) d.Assign(outputs[i], Type::kPred, results[i]);
}

uint32_t BitsOfTrue(Type type) {
  if (type == Type::kF32) return ToCell(1.0F);
  if (type == Type::kF16) return Half::Encode(1, Rounding::kNearestEven, false);
  if (type == Type::kBf16) return Bfloat16::Encode(1, Rounding::kNearestEven, false);
  return UINT32_MAX;
}

void DecodeSet(Decoder& d) {
  const Type output = d.TakeType();
  Values results = Compare(d, d.TakeType());
  CombineWithOperand3(d, results);
  for (Value& result : results) {
    result = d.Compute(LogicHandler(Logic::kAnd, /*wide=*/false), Type::kB32,
                       {result, d.Constant(BitsOfTrue(ElementOf(output)))});
  }
  d.Assign(0, output, JoinParts(d, results, 16));
}

void DecodeSelp(Decoder& d) {
  const Type type = d.TakeType();
  EmitOperation(d, SelectHandler(IsWide(type)), type, {type, type, Type::kPred});
}

void DecodeSlct(Decoder& d) {
  const Type type = d.TakeType();
  const Type chooser_type = d.TakeType();
  Value chooser = d.Input(3, chooser_type);
  if (d.Take(".ftz")) chooser = FlushSubnormal(d, chooser, chooser_type);
  const Value first = d.Compute(RelationHandler(Relation::kLessOrEqual, chooser_type), Type::kPred,
                                {d.Constant(0, chooser_type), chooser});
  d.Emit(SelectHandler(IsWide(type)), {d.Output(0, type)},
         {d.Input(1, type), d.Input(2, type), first});
}

void DecodeTestp(Decoder& d) {
  // PTX counts zero as normal.
  constexpr uint32_t kNormal = 1 << FP_NORMAL | 1 << FP_ZERO;
  constexpr uint32_t kClasses[] = {kNormal | 1 << FP_SUBNORMAL,
                                   1 << FP_INFINITE,
                                   ~(1U << FP_NAN),
                                   1 << FP_NAN,
                                   kNormal,
                                   1 << FP_SUBNORMAL};
  const size_t test =
      d.RequireOneOf({".finite", ".infinite", ".number", ".notanumber", ".normal", ".subnormal"});
  const Type type = d.TakeType();
  d.Emit(ForFloat(type, []<typename T>(T) { return Lanewise<InClasses<T>>(); }),
         {d.Output(0, Type::kPred)}, {d.Input(1, type), d.Constant(kClasses[test])});
}

constexpr Opcode kOpcodes[] = {
    {"setp", DecodeSetp}, {"set", DecodeSet},     {"selp", DecodeSelp},
    {"slct", DecodeSlct}, {"testp", DecodeTestp},
};

}  // namespace

Opcodes CompareOpcodes() { return kOpcodes; }

}  // namespace gpurun::ptx
