// Parses declarations and function definitions. Both throw BadPtx.
#pragma once

#include <string_view>
#include <vector>

#include "server/softgpu/ptx/syntax/lexer.h"
#include "server/softgpu/ptx/syntax/tree.h"

namespace gpurun::ptx {

// From the state space to just after the semicolon: ".reg .b32 a, b;".
std::vector<Declaration> ParseDeclarations(Lexer& lexer);

// `text` runs from ".entry" or ".func" to the closing brace.
Function ParseFunction(std::string_view text);

}  // namespace gpurun::ptx
