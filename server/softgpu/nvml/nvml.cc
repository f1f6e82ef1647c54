// libnvidia-ml.so.1. Like NVIDIA's, it ignores CUDA_VISIBLE_DEVICES.
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

#include "proto/abi/nvml_api.h"
#include "server/softgpu/device/config.h"
#include "server/softgpu/device/identity.h"
#include "server/softgpu/device/machine.h"
#include "server/softgpu/device/report.h"

namespace gpurun::softgpu {
namespace {

// NVIDIA's first release that provides kCudaVersion.
constexpr char kDriverVersion[] = "580.65.06";
constexpr uintptr_t kFirstHandle = 0x5F00'0000'0000;
constexpr unsigned kNoMigInstance = 0xFFFF'FFFF;

struct Session {
  Config config;
  std::vector<Identity> devices;
  std::unique_ptr<Machine> machine;
  int users = 0;
};

// Neither has a destructor, so calls are safe while the process exits.
std::mutex mutex;
Session* session = nullptr;

nvmlReturn_t FailToLoad(const Error& error) {
  Report(error.message);
  return NVML_ERROR_DRIVER_NOT_LOADED;
}

// Runs `body` if NVML is initialised and none of the `pointers` is null.
template <typename Body>
nvmlReturn_t Call(std::initializer_list<const void*> pointers, Body body) {
  const std::lock_guard lock(mutex);
  if (session == nullptr) return NVML_ERROR_UNINITIALIZED;
  for (const void* pointer : pointers) {
    if (pointer == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  }
  return body();
}

// As Call(), and gives `body` the device's index.
template <typename Body>
nvmlReturn_t CallOn(nvmlDevice_t device, std::initializer_list<const void*> pointers, Body body) {
  return Call(pointers, [&] {
    const uintptr_t index = reinterpret_cast<uintptr_t>(device) - kFirstHandle;
    if (index >= session->devices.size()) return NVML_ERROR_INVALID_ARGUMENT;
    return body(static_cast<int>(index));
  });
}

template <typename T>
nvmlReturn_t Store(T* out, const std::type_identity_t<T>& value) {
  *out = value;
  return NVML_SUCCESS;
}

nvmlReturn_t StoreText(char* out, unsigned length, const std::string& text) {
  if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(out, text.c_str(), text.size() + 1);
  return NVML_SUCCESS;
}

nvmlReturn_t StoreHandle(nvmlDevice_t* out, size_t index) {
  return Store(out, reinterpret_cast<nvmlDevice_t>(kFirstHandle + index));
}

template <typename Predicate>
nvmlReturn_t FindDevice(nvmlDevice_t* out, Predicate matches) {
  for (size_t index = 0; index < session->devices.size(); ++index) {
    if (matches(session->devices[index])) return StoreHandle(out, index);
  }
  return NVML_ERROR_NOT_FOUND;
}

template <typename Info>
nvmlReturn_t ListProcesses(nvmlDevice_t device, unsigned* count, Info* infos) {
  return CallOn(device, {count}, [&](int index) {
    const std::vector<ProcessUse> processes = session->machine->Processes(index);
    if (std::exchange(*count, processes.size()) < processes.size()) {
      return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    if (infos == nullptr && !processes.empty()) return NVML_ERROR_INVALID_ARGUMENT;
    for (const ProcessUse& process : processes) {
      Info& info = *infos++;
      info = {.pid = static_cast<unsigned>(process.pid), .usedGpuMemory = process.bytes};
      if constexpr (std::is_same_v<Info, nvmlProcessInfo_t>) {
        info.gpuInstanceId = info.computeInstanceId = kNoMigInstance;
      }
    }
    return NVML_SUCCESS;
  });
}

nvmlReturn_t NoNvLink(nvmlDevice_t device) {
  return CallOn(device, {}, [](int) { return NVML_ERROR_NOT_SUPPORTED; });
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  const std::lock_guard lock(mutex);
  if (session == nullptr) {
    const Result<Config> config = ConfigFromEnvironment();
    if (!config) return FailToLoad(config.error());
    Result<std::unique_ptr<Machine>> machine = Machine::Open(*config);
    if (!machine) return FailToLoad(machine.error());
    session = new Session{*config, Identities(*config), std::move(*machine)};
  }
  ++session->users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit() { return nvmlInit_v2(); }

// The flags only excuse GPUs that are missing or broken, which these never are.
nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

nvmlReturn_t nvmlShutdown() {
  return Call({}, [] {
    if (--session->users == 0) delete std::exchange(session, nullptr);
    return NVML_SUCCESS;
  });
}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS:
      return "Success";
    case NVML_ERROR_UNINITIALIZED:
      return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
      return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
      return "Not Supported";
    case NVML_ERROR_NOT_FOUND:
      return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE:
      return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "Driver Not Loaded";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH:
      return "Argument Version Mismatch";
    default:
      return "Unknown Error";
  }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  return Call({version}, [&] { return StoreText(version, length, kDriverVersion); });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return version != nullptr ? Store(version, kCudaVersion) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int* version) {
  return nvmlSystemGetCudaDriverVersion_v2(version);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return Call({count}, [&] { return Store(count, session->devices.size()); });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return Call({device}, [&] {
    if (index >= session->devices.size()) return NVML_ERROR_INVALID_ARGUMENT;
    return StoreHandle(device, index);
  });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return Call({uuid, device}, [&] {
    return FindDevice(device, [&](const Identity& id) { return id.UuidText() == uuid; });
  });
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, nvmlDevice_t* device) {
  return Call({bus_id, device}, [&] {
    return FindDevice(device, [&](const Identity& id) { return id.HasBusId(bus_id); });
  });
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return CallOn(device, {index}, [&](int found) { return Store(index, found); });
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  return CallOn(device, {name},
                [&](int index) { return StoreText(name, length, session->devices[index].name); });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  return CallOn(device, {uuid}, [&](int index) {
    return StoreText(uuid, length, session->devices[index].UuidText());
  });
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  return CallOn(device, {pci}, [&](int index) {
    const Identity& identity = session->devices[index];
    *pci = {.bus = static_cast<unsigned>(identity.pci_bus),
            .pciDeviceId = kPciDeviceId,
            .pciSubSystemId = kPciSubsystemId};
    identity.BusIdText(4).copy(pci->busIdLegacy, sizeof(pci->busIdLegacy) - 1);
    return StoreText(pci->busId, sizeof(pci->busId), identity.BusIdText(8));
  });
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  return CallOn(device, {major, minor}, [&](int) {
    *major = session->config.cc_major;
    return Store(minor, session->config.cc_minor);
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return CallOn(device, {memory}, [&](int index) {
    const uint64_t total = session->config.memory;
    const uint64_t used = session->machine->UsedMemory(index);
    return Store(memory, {.total = total, .free = total - used, .used = used});
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return CallOn(device, {memory}, [&](int index) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    const uint64_t total = session->config.memory;
    const uint64_t used = session->machine->UsedMemory(index);
    return Store(memory,
                 {.version = nvmlMemory_v2, .total = total, .free = total - used, .used = used});
  });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  return CallOn(device, {utilization}, [&](int index) {
    return Store(utilization, {.gpu = session->machine->Utilization(index)});
  });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count,
                                                  nvmlProcessInfo_v1_t* infos) {
  return ListProcesses(device, count, infos);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* infos) {
  return ListProcesses(device, count, infos);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* infos) {
  return ListProcesses(device, count, infos);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned, int*) {
  return NoNvLink(device);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned, nvmlPciInfo_t*) {
  return NoNvLink(device);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t*) {
  return NoNvLink(device);
}

}  // extern "C"
}  // namespace gpurun::softgpu
