// Prints, as JSON, what a driver says where the documentation is silent: the first device's
// attributes, its context's limits, and the results of misuse. The output of a real GPU is what
// softgpu should match.

#include <cstdio>
#include <nlohmann/json.hpp>

#include "tests/conformance/support/fixture.h"

namespace gpurun::conformance {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

std::string NameOf(CUresult result) {
  const char* name = nullptr;
  return cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : std::to_string(result);
}

// By number, the value that `query(&value, number)` gives or the name of its error.
template <typename Value, typename Key, typename Query>
Json QueryAll(int first, Key end, Query query) {
  Json answers;
  for (int number = first; number < end; ++number) {
    Value value = 0;
    const CUresult result = query(&value, static_cast<Key>(number));
    answers[std::to_string(number)] = result == CUDA_SUCCESS ? Json(value) : Json(NameOf(result));
  }
  return answers;
}

// Records a call's result under the call's own text. Handles are always real ones: a driver may
// crash on others.
#define RECORD(call) results[#call] = NameOf(call)

void MisuseMemory(Json& results) {
  const DeviceWords device(64);
  const PinnedWords pinned(64);
  uint32_t pageable[128] = {};
  CUdeviceptr address = 0;
  size_t size = 0;
  void* host = nullptr;
  RECORD(cuMemFree(0));
  RECORD(cuMemFree(AddressOf(pageable)));
  RECORD(cuMemFreeHost(nullptr));
  RECORD(cuMemFreeHost(pageable));
  RECORD(cuMemAlloc(nullptr, 1));
  RECORD(cuMemAlloc(&address, SIZE_MAX));
  RECORD(cuMemAllocPitch(&address, &size, 16, 16, 3));
  RECORD(cuMemHostAlloc(&host, 0, 0));
  RECORD(cuMemHostAlloc(&host, 16, 0x100));
  RECORD(cuMemHostGetDevicePointer(&address, pinned, 1));
  RECORD(cuMemHostRegister(pinned, pinned.bytes(), 0));
  RECORD(cuMemHostUnregister(pageable));
  RECORD(cuMemGetAddressRange(&address, &size, AddressOf(pageable)));
  RECORD(cuMemGetAddressRange(&address, &size, AddressOf(pinned)));
  RECORD(cuMemGetAddressRange(&address, &size, device + device.bytes()));
  RECORD(cuPointerGetAttribute(&host, CU_POINTER_ATTRIBUTE_HOST_POINTER, device));
  RECORD(cuMemcpyHtoD(device, pageable, device.bytes() + 1));
  RECORD(cuMemcpyHtoD(device, nullptr, kWord));
  RECORD(cuMemcpyHtoD(0, pageable, kWord));
  RECORD(cuMemcpyHtoD(0, nullptr, 0));
  RECORD(cuMemcpyHtoD(AddressOf(pinned), pageable, kWord));
  RECORD(cuMemcpyDtoH(pinned.get() + 1, device, pinned.bytes()));
  RECORD(cuMemcpyDtoD(device + 1, device, kWord));
  RECORD(cuMemsetD16(device + 1, 0, 1));
  RECORD(cuMemsetD32(device + 2, 0, 1));
}

void MisuseVirtualMemory(Json& results) {
  const size_t page = MappingGranularity();
  const CUmemAllocationProp properties = DeviceMemoryProperties();
  CUmemGenericAllocationHandle physical = 0;
  CUdeviceptr reserved = 0;
  CUdeviceptr address = 0;
  CU(cuMemAddressReserve(&reserved, 2 * page, 0, 0, 0));
  CU(cuMemCreate(&physical, page, &properties, 0));
  RECORD(cuMemAddressReserve(&address, 1, 0, 0, 0));
  RECORD(cuMemAddressReserve(&address, page, 3 * page, 0, 0));
  RECORD(cuMemUnmap(reserved, page));
  RECORD(cuMemMap(reserved + 4096, page, 0, physical, 0));
  RECORD(cuMemMap(reserved, 2 * page, 0, physical, 0));
  RECORD(cuMemMap(reserved, page, 0, physical, 0));
  RECORD(cuMemMap(reserved, page, page, physical, 0));
  RECORD(cuMemUnmap(reserved, page / 2));
  RECORD(cuMemAddressFree(reserved, page));
  RECORD(cuMemAddressFree(reserved, 2 * page));
}

void MisuseStreams(Json& results) {
  const Stream stream;
  const Event event;
  CUstream new_stream = nullptr;
  CUevent new_event = nullptr;
  RECORD(cuStreamCreate(&new_stream, 0x100));
  RECORD(cuStreamDestroy(nullptr));
  RECORD(cuStreamWaitEvent(stream, event, 0x100));
  RECORD(cuStreamWaitEvent(stream, nullptr, 0));
  RECORD(cuEventCreate(&new_event, 0x100));
  RECORD(cuEventQuery(nullptr));
  RECORD(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL));
  RECORD(cuLaunchHostFunc(stream, nullptr, nullptr));

  const Context other;
  const Event foreign_event;
  RECORD(cuEventRecord(foreign_event, stream));
  RECORD(cuStreamWaitEvent(stream, foreign_event, 0));
}

void MisuseCode(Json& results) {
  const Module module(kKernelsFatbin);
  const Library library(kKernelsFatbin);
  const DeviceWords words(1024);
  const CUfunction bounded = module.Function("BoundedReverse");
  const auto kernel = reinterpret_cast<CUfunction>(library.Kernel("Count"));
  CUmodule new_module = nullptr;
  CUlibrary new_library = nullptr;
  CUmodule library_module = nullptr;
  void* function = nullptr;
  int value = 0;
  CU(cuLibraryGetModule(&library_module, library));
  RECORD(cuModuleLoadData(&new_module, nullptr));
  RECORD(cuModuleLoadData(&new_module, "not an image"));
  RECORD(cuLibraryLoadData(&new_library, "not an image", nullptr, nullptr, 0, nullptr, nullptr, 0));
  RECORD(Launch(nullptr, {}));
  RECORD(Launch(bounded, {.threads = 1024}, words.get()));
  RECORD(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel));
  RECORD(cuFuncSetAttribute(bounded, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 101));
  RECORD(cuOccupancyMaxActiveBlocksPerMultiprocessor(&value, bounded, 0, 0));
  RECORD(cuOccupancyMaxActiveBlocksPerMultiprocessor(&value, bounded, 2048, 0));
  RECORD(cuOccupancyMaxActiveBlocksPerMultiprocessor(&value, kernel, 32, 0));
  RECORD(cuGetProcAddress("cuNoSuchCall", &function, 12000, 0, nullptr));
  RECORD(cuGetProcAddress("cuInit", &function, 99000, 0, nullptr));
  RECORD(cuModuleUnload(library_module));
}

Json CollectFacts() {
  UsePrimaryContext();
  char name[256] = {};
  int driver_version = 0;
  size_t free = 0;
  size_t total = 0;
  CU(cuDeviceGetName(name, sizeof(name), 0));
  CU(cuDriverGetVersion(&driver_version));
  CU(cuMemGetInfo(&free, &total));

  const Module module(kKernelsFatbin);
  const CUfunction function = module.Function("BoundedReverse");
  Json facts = {
      {"format", kFormatVersion},
      {"device", name},
      {"driver_version", driver_version},
      {"total_bytes", total},
      {"free_bytes_with_one_context", free},
      {"mapping_granularity", MappingGranularity()},
      {"limits", QueryAll<size_t>(0, CU_LIMIT_MAX, cuCtxGetLimit)},
  };
  facts["device_attributes"] = QueryAll<int>(1, CU_DEVICE_ATTRIBUTE_MAX, [](int* value, auto key) {
    return cuDeviceGetAttribute(value, key, 0);
  });
  facts["function_attributes"] = QueryAll<int>(0, CU_FUNC_ATTRIBUTE_MAX, [&](int* value, auto key) {
    return cuFuncGetAttribute(value, key, function);
  });
  for (auto misuse : {MisuseMemory, MisuseVirtualMemory, MisuseStreams, MisuseCode}) {
    misuse(facts["misuse"]);
  }
  return facts;
}

}  // namespace
}  // namespace gpurun::conformance

int main() {
  // The helpers report through GoogleTest, which must not write into the JSON.
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  try {
    std::puts(gpurun::conformance::CollectFacts().dump(2).c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "driver-facts: %s\n", error.what());
    return 1;
  }
}
