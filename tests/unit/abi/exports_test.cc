#include <gtest/gtest.h>

#include "proto/abi/cuda_api.h"

namespace {

constexpr cuuint64_t kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;

void* Find(const char* name, int version, cuuint64_t flags = 0) {
  void* function = nullptr;
  EXPECT_EQ(cuGetProcAddress_v2(name, &function, version, flags, nullptr), CUDA_SUCCESS);
  return function;
}

template <typename Function>
void* Address(Function* function) {
  return reinterpret_cast<void*>(function);
}

TEST(ProcAddress, GivesTheNewestFormThatTheVersionKnows) {
  EXPECT_EQ(Find("cuCtxSynchronize", 12090), Address(cuCtxSynchronize));
  EXPECT_EQ(Find("cuCtxSynchronize", 13000), Address(cuCtxSynchronize_v2));
  EXPECT_EQ(Find("cuCtxCreate", 11040), Address(cuCtxCreate_v3));
  EXPECT_EQ(Find("cuGetProcAddress", 11030), Address(cuGetProcAddress));
}

TEST(ProcAddress, GivesAPerThreadFormWhenAskedAndThereIsOne) {
  EXPECT_EQ(Find("cuMemcpyHtoD", 7000), Address(cuMemcpyHtoD_v2));
  EXPECT_EQ(Find("cuMemcpyHtoD", 7000, kPerThread), Address(cuMemcpyHtoD_v2_ptds));
  EXPECT_EQ(Find("cuMemcpyHtoD", 6000, kPerThread), Address(cuMemcpyHtoD_v2));
  EXPECT_EQ(Find("cuStreamGetCaptureInfo", 11030, kPerThread),
            Address(cuStreamGetCaptureInfo_v2_ptsz));
  EXPECT_EQ(Find("cuInit", 13000, kPerThread), Address(cuInit));
}

TEST(ProcAddress, ExplainsAMiss) {
  void* function = nullptr;
  CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SUCCESS;
  EXPECT_EQ(cuGetProcAddress_v2("", &function, 13000, 0, &status), CUDA_SUCCESS);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  EXPECT_EQ(cuGetProcAddress_v2("cuCtxGetId", &function, 11080, 0, &status), CUDA_SUCCESS);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  EXPECT_EQ(cuGetProcAddress("cuMemAlloc_v2", &function, 13000, 0), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuGetProcAddress("cuInit", &function, CUDA_VERSION + 10, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST(Fallback, AMissingCallFailsAndNamesItselfOnce) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(cuProfilerStart(), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuProfilerStart(), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "small: cuProfilerStart is not supported\n");
}

TEST(Fallback, APerThreadFormReplacesOnlyTheNullStream) {
  for (auto [given, passed] : {std::pair{CUstream{}, CU_STREAM_PER_THREAD},
                               std::pair{CU_STREAM_LEGACY, CU_STREAM_LEGACY}}) {
    unsigned long long id = 0;
    EXPECT_EQ(cuStreamGetId_ptsz(given, &id), CUDA_SUCCESS);
    EXPECT_EQ(id, reinterpret_cast<uintptr_t>(passed));
  }
}

TEST(Fallback, AnOldFormCallsTheNewerWithTheSameParameters) {
  EXPECT_EQ(cuCtxDestroy(nullptr), CUDA_SUCCESS);
}

TEST(ErrorText, DescribesAnErrorByItsName) {
  const char* text = nullptr;
  EXPECT_EQ(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text), CUDA_SUCCESS);
  EXPECT_STREQ(text, "out of memory");
}

}  // namespace
