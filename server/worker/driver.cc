#include "server/worker/driver.h"

#include <dlfcn.h>

namespace gpurun::worker {
namespace {

template <typename... Parameters>
void Bind(void* library, const char* name, CUresult (*&function)(Parameters...)) {
  function = reinterpret_cast<CUresult (*)(Parameters...)>(dlsym(library, name));
  if (function == nullptr) function = [](Parameters...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

}  // namespace

Result<Driver> OpenDriver(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return Error{std::string("cannot open the CUDA driver: ") + dlerror()};
  Driver driver{};
#define GPURUN_DRIVER_FUNCTION(name) Bind(handle, #name, driver.name);
#include "server/worker/driver_functions.inc"
#undef GPURUN_DRIVER_FUNCTION
  // The second version came with CUDA 12.8.
  if (dlsym(handle, "cuEventElapsedTime_v2") == nullptr) {
    driver.cuEventElapsedTime_v2 = driver.cuEventElapsedTime;
  }
  return driver;
}

}  // namespace gpurun::worker
