#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <ostream>

// Lets GoogleTest show a result by its name.
void PrintTo(CUresult result, std::ostream* out);

namespace gpurun::conformance {

// Ends the test, by an exception, unless `result` is CUDA_SUCCESS.
void Require(CUresult result, const char* call, const char* file, int line);

}  // namespace gpurun::conformance

// For calls that must succeed. Unlike ASSERT_EQ it works in constructors and in helpers that return
// a value. Threads use EXPECT_CU.
#define CU(call) ::gpurun::conformance::Require((call), #call, __FILE__, __LINE__)
#define EXPECT_CU(call) EXPECT_EQ((call), CUDA_SUCCESS)
