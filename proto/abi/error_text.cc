// cuGetErrorName and cuGetErrorString.

#include <algorithm>

#include "proto/abi/tables.h"

namespace {

using gpurun::abi::ErrorText;

CUresult LookUp(CUresult code, const char* ErrorText::*field, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const std::span<const ErrorText> texts = gpurun::abi::ErrorTexts();
  const auto found = std::ranges::find(texts, code, &ErrorText::code);
  *text = found == texts.end() ? nullptr : (*found).*field;
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

CUresult cuGetErrorName(CUresult code, const char** name) {
  return LookUp(code, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult code, const char** description) {
  return LookUp(code, &ErrorText::description, description);
}
