// Small operations from which the decoder builds larger ones.
#pragma once

#include <cstdint>

#include "server/softgpu/ptx/decode/decoder.h"

namespace gpurun::ptx {

Handler MoveHandler(bool wide);
Handler AddHandler(bool wide);
Handler SelectHandler(bool wide);       // (a, b, predicate)
Handler ExtendHandler(bool is_signed);  // From 32 to 64 bits.
Handler TruncateHandler();              // From 64 to 32 bits.
Handler NotHandler();

enum class Logic : uint8_t { kAnd, kOr, kXor };
Handler LogicHandler(Logic logic, bool wide);

// Makes the bits above an integer of 8 or 16 bits zeros or copies of its sign.
Value Normalize(Decoder& decoder, Value value, Type type);

// Between a value and its equal parts of `bits` bits, the lowest first.
Value ExtractPart(Decoder& decoder, Value whole, uint32_t index, uint32_t bits);
Value JoinParts(Decoder& decoder, const Values& parts, uint32_t bits);

// "op d, a, b, ...", in which the inputs have these types.
void EmitOperation(Decoder& decoder, Handler handler, Type output,
                   std::initializer_list<Type> inputs);

}  // namespace gpurun::ptx
