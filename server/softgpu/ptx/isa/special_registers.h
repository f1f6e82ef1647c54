#pragma once

#include <optional>

#include "server/softgpu/ptx/decode/decoder.h"

namespace gpurun::ptx {

// The value of "%tid.x" and its like; nothing if the operand names no special register.
std::optional<Value> ReadSpecialRegister(Decoder& decoder, const Operand& operand);

}  // namespace gpurun::ptx
