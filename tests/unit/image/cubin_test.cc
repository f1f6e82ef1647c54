#include "proto/image/cubin.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/unit/image/samples.h"

namespace gpurun::image {
namespace {

using Parameters = std::vector<KernelParameter>;

template <typename T>
T Named(const std::vector<T>& items, const std::string& name) {
  return items.at(std::ranges::find(items, name, &T::name) - items.begin());
}

class CubinTest : public testing::TestWithParam<uint32_t> {
 protected:
  const Cubin cubin_ = *ParseCubin(GetParam() == 80 ? Cubin80() : Cubin120());
};

TEST_P(CubinTest, NamesItsTarget) { EXPECT_EQ(cubin_.sm, GetParam()); }

TEST_P(CubinTest, DescribesAKernel) {
  const CubinKernel kernel = Named(cubin_.kernels, "Small");
  EXPECT_EQ(kernel.parameters, (Parameters{{0, 1}, {8, 8}, {16, 2}}));
  EXPECT_EQ(kernel.parameter_bytes, 18U);
  EXPECT_EQ(kernel.shared_bytes, 256U);
  EXPECT_EQ(kernel.local_bytes, 0U);
  EXPECT_EQ(kernel.max_threads, 128U);
  EXPECT_GT(kernel.registers, 0U);
}

TEST_P(CubinTest, DescribesAKernelWithLargeParametersAndAStack) {
  const CubinKernel kernel = Named(cubin_.kernels, "Big");
  EXPECT_EQ(kernel.parameters, (Parameters{{0, 5000}, {5000, 8}}));
  EXPECT_EQ(kernel.shared_bytes, 0U);
  EXPECT_GE(kernel.local_bytes, 256U);
  EXPECT_EQ(kernel.max_threads, 0U);
}

TEST_P(CubinTest, ListsVariables) {
  EXPECT_EQ(cubin_.variables.size(), 3U);
  EXPECT_EQ(ToHex(Named(cubin_.variables, "seven").initial_value), "07000000");
  EXPECT_EQ(Named(cubin_.variables, "table").size, 16U);
  EXPECT_EQ(Named(cubin_.variables, "zeros").size, 400U);
  EXPECT_TRUE(Named(cubin_.variables, "zeros").initial_value.empty());
}

INSTANTIATE_TEST_SUITE_P(Targets, CubinTest, testing::Values(80, 120));

}  // namespace
}  // namespace gpurun::image
