// The three routes to a function: linking, dlsym and cuGetProcAddress.

#include <cudaTypedefs.h>
#include <dlfcn.h>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

using EntryPointTest = CudaTest;

template <typename Function = void*>
Function ProcAddress(const char* name, int version, cuuint64_t flags = 0) {
  void* function = nullptr;
  CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  CU(cuGetProcAddress(name, &function, version, flags, &status));
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SUCCESS) << name;
  return reinterpret_cast<Function>(function);
}

CUdriverProcAddressQueryResult StatusOfMiss(const char* name, int version) {
  void* function = &version;
  CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SUCCESS;
  cuGetProcAddress(name, &function, version, 0, &status);  // Drivers differ in what they return.
  EXPECT_EQ(function, nullptr);
  return status;
}

TEST_F(EntryPointTest, AllRoutesReachOneDriver) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto upload = reinterpret_cast<PFN_cuMemcpyHtoD_v3020>(dlsym(library, "cuMemcpyHtoD_v2"));
  ASSERT_EQ(upload, &cuMemcpyHtoD);

  CUdeviceptr word = 0;
  const uint32_t value = 42;
  CU(ProcAddress<PFN_cuMemAlloc_v3020>("cuMemAlloc", 12000)(&word, kWord));
  CU(upload(word, &value, kWord));
  EXPECT_EQ(Download(word, 1), Words{value});
  CU(cuMemFree(word));
  dlclose(library);
}

TEST_F(EntryPointTest, TheLookUpFindsItself) {
  void* found = nullptr;
  CU(ProcAddress<PFN_cuGetProcAddress_v12000>("cuGetProcAddress", 12000)("cuInit", &found, 12000, 0,
                                                                         nullptr));
  EXPECT_EQ(found, ProcAddress("cuInit", 12000));
}

TEST_F(EntryPointTest, TheVersionChoosesTheForm) {
  EXPECT_NE(ProcAddress("cuStreamGetCaptureInfo", 11030),
            ProcAddress("cuStreamGetCaptureInfo", 12030));
  EXPECT_EQ(ProcAddress("cuStreamGetCaptureInfo", 11030),
            ProcAddress("cuStreamGetCaptureInfo", 12020));
}

TEST_F(EntryPointTest, TheFlagChoosesWhatTheNullStreamMeans) {
  constexpr cuuint64_t kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  const auto query = ProcAddress<PFN_cuStreamQuery_v7000_ptsz>("cuStreamQuery", 12000, kPerThread);
  EXPECT_NE(query, ProcAddress<PFN_cuStreamQuery_v2000>("cuStreamQuery", 12000));
  EXPECT_EQ(ProcAddress("cuInit", 12000, kPerThread), ProcAddress("cuInit", 12000));
  const Gate gate(CU_STREAM_PER_THREAD);
  EXPECT_EQ(query(nullptr), CUDA_ERROR_NOT_READY);
}

TEST_F(EntryPointTest, AMissSaysWhy) {
  EXPECT_EQ(StatusOfMiss("cuNoSuchCall", 12000), CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  EXPECT_EQ(StatusOfMiss("cuLibraryLoadData", 11000), CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
}

TEST_F(EntryPointTest, AnUnknownExportTableIsRefused) {
  const CUuuid unknown = {{1, 2, 3}};
  const void* table = nullptr;
  EXPECT_NE(cuGetExportTable(&table, &unknown), CUDA_SUCCESS);
}

}  // namespace
}  // namespace gpurun::conformance
