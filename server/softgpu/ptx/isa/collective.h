#pragma once

#include "server/softgpu/ptx/decode/decoder.h"

namespace gpurun::ptx {

// Makes the lanes in `members` that have not exited execute the following steps together.
inline void Converge(Decoder& decoder, Value members) {
  decoder.Emit(nullptr, {}, {members}).flow = Flow::kConverge;
}

}  // namespace gpurun::ptx
