#include "tests/conformance/support/check.h"

#include <stdexcept>
#include <string>

void PrintTo(CUresult result, std::ostream* out) {
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  *out << (name != nullptr ? name : "unnamed error") << " (" << static_cast<int>(result) << ")";
}

namespace gpurun::conformance {

void Require(CUresult result, const char* call, const char* file, int line) {
  if (result == CUDA_SUCCESS) return;
  throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + call + " gave " +
                           testing::PrintToString(result));
}

}  // namespace gpurun::conformance
