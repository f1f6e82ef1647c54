// What a module declares at its top level. Function bodies are skipped, not parsed.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "proto/base/bytes.h"
#include "server/softgpu/ptx/syntax/tree.h"

namespace gpurun::ptx {

struct FunctionText {
  std::string_view name;
  bool is_kernel = false;
  std::string_view definition;  // Empty if the module only declares the function.
};

struct ModuleVariable {
  Declaration declaration;
  uint64_t offset = 0;  // In the data segment, if it lies there.

  bool InDataSegment() const {
    return declaration.space != Space::kShared && !declaration.external;
  }
};

struct Outline {
  const FunctionText* FindFunction(std::string_view name) const;
  const ModuleVariable* FindVariable(std::string_view name) const;
  // What a pointer to the function holds.
  uint64_t AddressOf(const FunctionText& function) const;

  int version = 0;
  int target = 0;
  std::vector<FunctionText> functions;
  std::vector<ModuleVariable> variables;
  std::unordered_map<std::string_view, size_t> function_index;
  std::unordered_map<std::string_view, size_t> variable_index;
  uint64_t data_bytes = 0;
  uint64_t data_alignment = 1;
};

// Both throw BadPtx.
Outline ReadOutline(std::string_view text);
void WriteInitialData(const Outline& outline, uint64_t address, MutableBytes data);

}  // namespace gpurun::ptx
