// What nvcc makes of compiled.cu, optimised and for debugging.
#include "tests/unit/ptx/compiled.h"

#include <gtest/gtest.h>

#include "tests/unit/ptx/test_device.h"

extern "C" const char kOptimizedPtx[];
extern "C" const char kDebugPtx[];

namespace gpurun::ptx {
namespace {

class Compiled : public testing::TestWithParam<std::string> {
 protected:
  void RunKernel(const std::string& name) {
    const char* text = GetParam() == "debug" ? kDebugPtx : kOptimizedPtx;
    EXPECT_EQ(device_.RunKernel(text, name).value_or(Fault{}).message, "");
  }

  TestDevice device_;
};

TEST_P(Compiled, AgreesWithTheHost) {
  device_.launch.block = {kFormulaInputs};
  RunKernel("Formulas");
  for (int i = 0; i < kFormulaInputs; ++i) {
    double result = 0;
    std::memcpy(&result, &device_.buffer[2 * i], sizeof(result));
    EXPECT_NEAR(result, Formula(i), 1e-6 * std::abs(Formula(i))) << "formula " << i % 12;
  }
}

TEST_P(Compiled, CooperativeGroupsSynchroniseTilesAndTheGrid) {
  device_.launch = {.grid = {3}, .block = {128}, .cooperative = true};
  RunKernel("SumOverGrid");
  device_.buffer.resize(384);
  EXPECT_EQ(device_.buffer, Words(384, 384 * 383 / 2));
}

INSTANTIATE_TEST_SUITE_P(Nvcc, Compiled, testing::Values("optimized", "debug"));

}  // namespace
}  // namespace gpurun::ptx
