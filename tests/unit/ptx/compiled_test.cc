// What nvcc makes of compiled.cu, optimised and for debugging.
#include "tests/unit/ptx/compiled.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "tests/unit/ptx/test_device.h"

namespace gpurun::ptx {
namespace {

class Compiled : public testing::TestWithParam<std::string> {
 protected:
  void RunKernel(const std::string& name) {
    std::ostringstream text;
    text << std::ifstream(COMPILED_PTX_DIR "/compiled_" + GetParam() + ".ptx").rdbuf();
    EXPECT_EQ(device_.RunKernel(text.str(), name).value_or(Fault{}).message, "");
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

INSTANTIATE_TEST_SUITE_P(Nvcc, Compiled, testing::Values("O3", "G"));

}  // namespace
}  // namespace gpurun::ptx
