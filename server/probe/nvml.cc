#include "server/probe/nvml.h"

#include <dlfcn.h>

#include <climits>
#include <vector>

#include "proto/abi/nvml_api.h"

namespace gpurun::probe {
namespace {

template <typename Function>
bool Load(void* library, const char* symbol, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  return function != nullptr;
}

}  // namespace

struct Nvml::Functions {
  decltype(&nvmlInit_v2) init;
  decltype(&nvmlShutdown) shut_down;
  decltype(&nvmlErrorString) describe;
  decltype(&nvmlDeviceGetHandleByUUID) find_device;
  decltype(&nvmlDeviceGetComputeRunningProcesses_v3) list_processes;
};

Result<std::unique_ptr<Nvml>> Nvml::Open(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  Functions nvml{};
  if (handle == nullptr || !Load(handle, "nvmlInit_v2", nvml.init) ||
      !Load(handle, "nvmlShutdown", nvml.shut_down) ||
      !Load(handle, "nvmlErrorString", nvml.describe) ||
      !Load(handle, "nvmlDeviceGetHandleByUUID", nvml.find_device) ||
      !Load(handle, "nvmlDeviceGetComputeRunningProcesses_v3", nvml.list_processes)) {
    return Error{dlerror()};
  }
  if (const nvmlReturn_t result = nvml.init(); result != NVML_SUCCESS) {
    return Error{std::string("nvmlInit failed: ") + nvml.describe(result)};
  }
  return std::unique_ptr<Nvml>(new Nvml(nvml));
}

Nvml::Nvml(const Functions& functions) : functions_(std::make_unique<Functions>(functions)) {}

Nvml::~Nvml() { functions_->shut_down(); }

std::map<pid_t, uint64_t> Nvml::ProcessMemory(const std::string& gpu_uuid) const {
  nvmlDevice_t device = nullptr;
  if (functions_->find_device(gpu_uuid.c_str(), &device) != NVML_SUCCESS) return {};

  // Processes come and go between calls, so the room is guessed rather than asked for.
  std::vector<nvmlProcessInfo_t> processes;
  nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
  for (unsigned room = 64; result == NVML_ERROR_INSUFFICIENT_SIZE && room <= 16384; room *= 4) {
    processes.resize(room);
    unsigned count = room;
    result = functions_->list_processes(device, &count, processes.data());
    if (count < room) processes.resize(count);
  }
  if (result != NVML_SUCCESS) return {};

  std::map<pid_t, uint64_t> memory;
  for (const nvmlProcessInfo_t& process : processes) {
    if (process.usedGpuMemory != ULLONG_MAX) memory[process.pid] = process.usedGpuMemory;
  }
  return memory;
}

}  // namespace gpurun::probe
